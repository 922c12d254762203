import { setTimeout as sleep } from "node:timers/promises"
import { afterAll, expect, onTestFinished, test } from "vitest"
import { gatewayFor, MARKUP, openPage, region, textOf, textsOf } from "./console-kit.ts"
import { launchChromium, startGateway } from "./harness.ts"
import { startProxy } from "./proxy.ts"

const browser = await launchChromium()
afterAll(() => browser.close())

async function join(server, name) {
  const page = await openPage(browser, `${server.url}/demos/chat?${new URLSearchParams({ name })}`)
  await page.locator("#people .own").waitFor()
  return page
}

const people = (page) => expect.poll(async () => (await page.locator("#people li").allTextContents()).sort())
const typing = (page) => textOf(page.locator("#typing"))
const lines = (page) => textsOf(page.locator("#messages p"))
const type = (page, text) => page.getByRole("textbox").pressSequentially(text)

async function say(page, text) {
  await page.getByRole("textbox").fill(text)
  await page.keyboard.press("Enter")
}

test("two people see each other arrive, type, talk and leave", async () => {
  const gateway = await gatewayFor("--dev")
  const alice = await join(gateway, "alice")
  const other = await join(gateway, MARKUP)
  const secondTab = await join(gateway, "alice")
  await people(other).toEqual([MARKUP, "alice"])

  await type(alice, "hi")
  await typing(other).toBe("alice is typing…")
  expect(await secondTab.locator("#typing").textContent()).toBe("")
  await alice.keyboard.press("Enter")
  await lines(other).toEqual(["alicehi"])
  await typing(other).toBe("")

  // Anyone who may publish can send any shape.
  for (const data of [null, 7, { text: {} }]) await gateway.publish("demo.chat", data)
  await say(other, MARKUP)
  await lines(alice).toEqual(["alicehi", MARKUP + MARKUP])
  expect(await alice.locator("#messages .own").allTextContents()).toEqual(["alicehi"])
  expect(await alice.locator("img").count()).toBe(0)

  await type(other, "bye")
  await typing(alice).toBe(`${MARKUP} is typing…`)
  await other.close()
  await people(alice).toEqual(["alice"])
  await typing(alice).toBe("")
})

test("typing clears when the typist's link goes silent", async () => {
  const gateway = await gatewayFor("--dev")
  const link = await startProxy(gateway.port)
  onTestFinished(() => link.stop())
  const alice = await join(gateway, "alice")
  const bob = await join(link, "bob")
  await type(bob, "so")
  await typing(alice).toBe("bob is typing…")

  link.freeze()
  const whileBobTypesOn = async () => {
    await type(bob, "o")
    return alice.locator("#typing").textContent()
  }
  await expect.poll(whileBobTypesOn, { interval: 250 }).toBe("")
  await people(alice).toEqual(["alice", "bob"])
})

test("the chat names a guest, keeps an unsent message, and comes back after a restart", async () => {
  const gateway = await gatewayFor("--dev")
  const guest = await join(gateway, "")
  const name = new URL(guest.url()).searchParams.get("name")
  expect(name).toMatch(/^guest-\w{4}$/)

  await gateway.stop()
  await textOf(guest.locator("#status")).toBe("reconnecting")
  await say(guest, "anyone?")
  await guest.getByText("Could not send “anyone?”").waitFor()

  await gateway.start()
  await guest.getByText("Messages may have been missed").waitFor()
  await guest.keyboard.press("Enter")
  await textsOf(guest.locator("#messages .own")).toEqual([`${name}anyone?`])
  await people(await join(gateway, "bob")).toEqual(["bob", name])
})

test("with a keep rule, the chat catches up on what it missed", async () => {
  const config = 'channels: [{ match: "demo.chat", keep: 100, ttl: 5m }]'
  const gateway = await startGateway({ flags: ["--dev"], config })
  onTestFinished(() => gateway.stop())
  const link = await startProxy(gateway.port)
  onTestFinished(() => link.stop())
  const bob = await join(link, "bob")

  link.freeze()
  await gateway.publish("demo.chat", { text: "missed" })
  link.thaw()
  link.cut()
  await lines(bob).toEqual(["adminmissed"])
})

test("the dashboard charts the machine's metrics for two viewers, on one pattern", async () => {
  const gateway = await gatewayFor("--dev")
  const url = `${gateway.url}/demos/dashboard`
  const viewers = [await openPage(browser, url), await openPage(browser, url)]
  const percent = expect.stringMatching(/^\d+%$/)
  const rate = expect.stringMatching(/^[\d.]+ [kM]B\/s$/)
  for (const page of viewers) {
    await textsOf(page.locator("strong")).toEqual([
      percent,
      percent,
      expect.stringMatching(/^[\d.]+$/),
      rate,
      rate,
      "2",
    ])
    const line = region(page, "Memory").locator(".line")
    await expect.poll(() => line.evaluate((path) => path.getBBox().width)).toBeGreaterThan(0)
  }
  expect((await gateway.api("GET", "/api/channels")).items).toEqual([
    { pattern: "demo.metrics.*", subscribers: 2 },
  ])

  await viewers[1].close()
  await textOf(region(viewers[0], "Gateway sessions").locator("strong")).toBe("1")
})

test("the dashboard's first viewer sees the time since the start, each value at its own time", async () => {
  const began = Date.now()
  const gateway = await gatewayFor("--dev")
  await sleep(4000)
  const page = await openPage(browser, `${gateway.url}/demos/dashboard`)
  const card = region(page, "Gateway sessions")
  await textOf(card.locator("small")).toMatch(/^peak/)
  const steps = (await card.locator(".line").getAttribute("d")).matchAll(/L([\d.]+) /g)
  const [first, second, third] = [...steps].map(([, x]) => (100 - Number(x)) * 600)
  expect(first > 3500 && first <= Date.now() - began, `${first} ms old`).toBe(true)
  for (const apart of [first - second, second - third]) expect(apart).toBeGreaterThan(400)
})
