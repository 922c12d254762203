import { setTimeout as sleep } from "node:timers/promises"
import { afterAll, expect, onTestFinished, test } from "vitest"
import { gatewayFor, MARKUP, openPage, region, textOf, textsOf } from "./console-kit.ts"
import {
  collisionsOf,
  HEBREW,
  hasEllipsis,
  inView,
  overflowOf,
  PHONE,
  startsAtTheRight,
  TURNED,
} from "./demos-kit.ts"
import { launchChromium, startGateway } from "./harness.ts"
import { startProxy } from "./proxy.ts"

const browser = await launchChromium()
afterAll(() => browser.close())

async function join(server, name, options = {}) {
  const page = await openPage(browser, `${server.url}/demos/chat?${new URLSearchParams({ name })}`, options)
  await page.locator("#people .own").waitFor()
  return page
}

const people = (page) => expect.poll(async () => (await page.locator("#people li").allTextContents()).sort())
const typing = (page) => textOf(page.locator("#typing"))
const lines = (page) => textsOf(page.locator("#messages p"))
const outcomes = (page) => textsOf(page.locator(".outcome"))
const composer = (page) => page.getByRole("textbox", { name: "Message" })
const type = (page, text) => composer(page).pressSequentially(text)

/** Typing shows for a few seconds only, so the typist goes on until it has been seen. */
const typingWhile = (typist, watcher) =>
  expect.poll(async () => {
    await type(typist, "a")
    return watcher.locator("#typing").textContent()
  })

async function say(page, text) {
  await composer(page).fill(text)
  await page.keyboard.press("Enter")
}

async function linkTo(gateway) {
  const link = await startProxy(gateway.port)
  onTestFinished(() => link.stop())
  return link
}

test("two people see each other arrive, type, talk and leave", async () => {
  const gateway = await gatewayFor("--dev")
  const alice = await join(gateway, "alice")
  const other = await join(gateway, MARKUP)
  const secondTab = await join(gateway, "alice")
  await people(other).toEqual([MARKUP, "alice"])

  await typingWhile(alice, other).toBe("alice is typing…")
  expect(await secondTab.locator("#typing").textContent()).toBe("")
  await say(alice, "hi")
  await lines(other).toEqual(["alicehi"])
  await typing(other).toBe("")

  // Anyone who may publish can send any shape.
  for (const data of [null, 7, { text: {} }, { text: " " }]) await gateway.publish("demo.chat", data)
  await say(other, MARKUP)
  await lines(alice).toEqual(["alicehi", MARKUP + MARKUP])
  expect(await alice.locator("#messages .own").allTextContents()).toEqual(["alicehi"])
  expect(await alice.locator("main img").count()).toBe(0)

  await typingWhile(other, alice).toBe(`${MARKUP} is typing…`)
  await other.close()
  await people(alice).toEqual(["alice"])
  await typing(alice).toBe("")
})

test("typing clears when the typist's link goes silent", async () => {
  const gateway = await gatewayFor("--dev")
  const link = await linkTo(gateway)
  const alice = await join(gateway, "alice")
  const bob = await join(link, "bob")
  await typingWhile(bob, alice).toBe("bob is typing…")

  link.freeze()
  await typingWhile(bob, alice).toBe("")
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
  await outcomes(guest).toEqual(["Not sent: not connected to the gateway."])
  await textOf(guest.getByRole("alert")).toContain("cannot reach the gateway")

  await gateway.start()
  await guest.getByText("Messages may have been missed").waitFor()
  await guest.keyboard.press("Enter")
  await textOf(guest.locator("#messages p").last()).toBe(`${name}anyone?`)
  expect(await guest.locator("#problem").textContent()).toBe("")
  await people(await join(gateway, "bob")).toEqual(["bob", name])
})

test("with a keep rule, the chat catches up on what it missed", async () => {
  const config = 'channels: [{ match: "demo.chat", keep: 100, ttl: 5m }]'
  const gateway = await startGateway({ flags: ["--dev"], config })
  onTestFinished(() => gateway.stop())
  const link = await linkTo(gateway)
  const bob = await join(link, "bob")

  link.freeze()
  await gateway.publish("demo.chat", { text: "missed" })
  link.thaw()
  link.cut()
  await lines(bob).toEqual(["adminmissed"])
})

test("the log stays at its end through a turn, a smaller window and a restart, until its reader scrolls", async () => {
  const gateway = await gatewayFor("--dev")
  const page = await join(gateway, "alice", { viewport: PHONE })
  const line = (text) => page.getByText(text, { exact: true })
  async function follows(text) {
    await gateway.publish("demo.chat", { text })
    await inView(line(text)).toBe(true)
  }
  const old = Array.from({ length: 520 }, (_, n) => ({ channel: "demo.chat", data: { text: `old ${n}` } }))
  await gateway.api("POST", "/api/publish", old)
  await inView(line("old 519")).toBe(true)
  expect(await page.locator("#messages p").count()).toBe(500)

  let newest = "old 519"
  for (const size of [TURNED, { width: 1200, height: 900 }, PHONE]) {
    await page.setViewportSize(size)
    await inView(line(newest)).toBe(true)
    newest = `at ${size.width}`
    await follows(newest)
  }
  await gateway.restart()
  await inView(page.getByText("Messages may have been missed")).toBe(true)
  await follows("restarted")

  await line("old 300").scrollIntoViewIfNeeded()
  await inView(line("old 300")).toBe(true)
  const more = old.slice(0, 20).map(({ channel }, n) => ({ channel, data: { text: `new ${n}` } }))
  await gateway.api("POST", "/api/publish", more)
  await inView(line("new 19")).toBe(false)
  await inView(line("old 300")).toBe(true)
  await say(page, "mine")
  await inView(line("mine")).toBe(true)
  await follows("after mine")
})

test("a long name takes one line, Hebrew runs from the right, and spaces are not sent", async () => {
  const gateway = await gatewayFor("--dev")
  const alice = await join(gateway, "alice", { viewport: PHONE })
  const other = await join(gateway, "W".repeat(60))
  const whileTyping = async () => {
    await type(other, "a")
    return alice.locator("#typing").evaluate((line) => {
      const names = line.firstElementChild
      return {
        cut: names?.scrollWidth > names?.clientWidth && getComputedStyle(names).textOverflow,
        fits: line.scrollWidth === line.clientWidth && line.scrollHeight === line.clientHeight,
      }
    })
  }
  await expect.poll(whileTyping).toEqual({ cut: "ellipsis", fits: true })

  await say(other, "   ")
  await say(other, HEBREW)
  for (const page of [alice, other]) await textsOf(page.locator(".bubble")).toEqual([HEBREW])
  expect(await startsAtTheRight(alice.locator(".bubble"))).toBe(true)
  for (const name of ["#messages .name", "#people li:not(.own) .name"])
    expect(await hasEllipsis(alice.locator(name)), name).toBe(true)
  expect(await overflowOf(alice)).toBe(0)
})

test("a message on a silent link is pending, and perhaps sent once the link drops", async () => {
  const gateway = await gatewayFor("--dev")
  const link = await linkTo(gateway)
  const bob = await join(link, "bob")
  link.freeze()
  await say(bob, "hello?")
  await lines(bob).toEqual(["bobhello?Sending…"])
  link.thaw()
  link.cut()
  await outcomes(bob).toEqual(["Perhaps sent: the gateway did not confirm it."])
  expect(await composer(bob).inputValue()).toBe("")
})

test("a message that arrived, and whose answer was lost, is not called unsent", async () => {
  const gateway = await gatewayFor("--dev")
  const link = await linkTo(gateway)
  const [alice, bob] = [await join(gateway, "alice"), await join(link, "bob")]
  let deaf = false
  await bob.routeWebSocket(/ws$/, (near) => {
    near.connectToServer().onMessage((frame) => deaf || near.send(frame))
  })
  await bob.reload()
  await people(bob).toEqual(["alice", "bob"])

  deaf = true
  await say(bob, "did it?")
  await lines(alice).toEqual(["bobdid it?"])
  link.cut()
  await outcomes(bob).toEqual(["Perhaps sent: the gateway did not confirm it."])
})

test("a message that is too large is told so in a few words, and goes back to its field", async () => {
  const page = await join(await gatewayFor("--dev"), "alice")
  const text = "too large ".repeat(110_000).trim()
  await composer(page).evaluate((input, value) => Object.assign(input, { value }).form.requestSubmit(), text)
  await outcomes(page).toEqual([
    expect.stringMatching(/^Not sent: too long \(\d+ bytes: max-message-size is 1048576/),
  ])
  expect((await page.locator("#messages").textContent()).length).toBeLessThan(200)
  expect(await composer(page).evaluate((input) => input.value.length)).toBe(text.length)
})

test("a session that an operator closes says so, and lists nobody", async () => {
  const gateway = await gatewayFor("--dev")
  const alice = await join(gateway, "alice")
  await join(gateway, "bob")
  await people(alice).toEqual(["alice", "bob"])
  const { items } = await gateway.api("GET", "/api/sessions")
  await gateway.api("DELETE", `/api/sessions/${items.find(({ user }) => user === "alice").id}`)
  await textOf(alice.getByRole("alert")).toMatch(/closed by the gateway: 4003 .*Reload the page/)
  await people(alice).toEqual([])
  await say(alice, "hello?")
  await outcomes(alice).toEqual(["Not sent: not connected to the gateway."])
})

test("a guest chooses a name on the page", async () => {
  const page = await join(await gatewayFor("--dev"), "")
  await page.getByLabel("Name").fill(" Zoë & co ")
  await page.getByRole("button", { name: "Change" }).click()
  await page.waitForURL(/Zo/)
  await people(page).toEqual(["Zoë & co"])
})

test("a name that is too long for a token is told so", async () => {
  const gateway = await gatewayFor("--dev")
  const page = await openPage(browser, `${gateway.url}/demos/chat?name=${"w".repeat(2000)}`)
  await textOf(page.getByRole("alert")).toMatch(/^Error: no token: .*bytes/)
})

test("the start page is styled, /demos leads to it, and its command reaches the chat", async () => {
  const gateway = await gatewayFor("--dev")
  const page = await openPage(browser, gateway.url)
  for (const path of ["/demos", "/demos/"]) {
    await page.goto(gateway.url + path)
    expect(page.url()).toBe(`${gateway.url}/`)
  }
  const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor)
  const colours = new Set()
  for (const colorScheme of ["light", "dark"]) {
    await page.emulateMedia({ colorScheme })
    await page.goto(gateway.url)
    const own = await background()
    await page.getByRole("link", { name: "Console" }).click()
    await expect.poll(background).toBe(own)
    colours.add(own)
  }
  expect(colours.size).toBe(2)

  await page.goto(gateway.url)
  const [, url, body] = (await page.locator("pre").textContent()).match(/^curl (\S+) -d '(.*)'$/)
  await page.getByRole("link", { name: "Chat demo" }).click()
  await page.locator("#people .own").waitFor()
  await fetch(url, { method: "POST", headers: { "content-type": "application/x-www-form-urlencoded" }, body })
  await lines(page).toEqual(["anonymousHello"])
})

test("on a narrow phone no page scrolls sideways, and no labels overprint", async () => {
  const gateway = await gatewayFor("--dev")
  const labels = {
    "/": "h1, h2, p, pre",
    "/demos/chat": "header > *, label, button, h2, #people",
    "/demos/dashboard": "header > *, .metric > :not(svg)",
  }
  for (const [path, selector] of Object.entries(labels)) {
    const page = await openPage(browser, gateway.url + path, { viewport: PHONE })
    if (path.endsWith("dashboard")) await textOf(page.locator("small").last()).toMatch(/^peak/)
    expect(await collisionsOf(page.locator(selector)), path).toEqual([])
    expect(await overflowOf(page), path).toBe(0)
  }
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

/** What a chart has drawn, oldest first. Its 100 units of width are a minute. */
async function pointsOf(card) {
  const steps = (await card.locator(".line").getAttribute("d")).matchAll(/L([-\d.]+) ([\d.]+)/g)
  return [...steps].map(([, x, y]) => ({ age: (100 - x) * 600, height: 100 - y }))
}

test("the dashboard's first viewer sees the time since the start, each value at its own time", async () => {
  const began = Date.now()
  const gateway = await gatewayFor("--dev")
  await sleep(4000)
  const page = await openPage(browser, `${gateway.url}/demos/dashboard`)
  const card = region(page, "Gateway sessions")
  await textOf(card.locator("small")).toMatch(/^peak/)
  const { age } = (await pointsOf(card))[0]
  expect(age > 3000 && age <= Date.now() - began, `${age} ms old`).toBe(true)
})

test("a dashboard that is opened again plots an old value at its own time", async () => {
  const gateway = await gatewayFor("--dev")
  const url = `${gateway.url}/demos/dashboard`
  const page = await openPage(browser, url)
  const card = region(page, "Gateway sessions")
  const beforePublish = Date.now()
  await gateway.publish("demo.metrics.sessions", 1000)
  const afterPublish = Date.now()
  await page.goto("about:blank")
  await sleep(2000)

  const reopened = Date.now()
  await page.goto(url)
  await textOf(card.locator("small")).toBe("peak 1,000")
  const { age } = (await pointsOf(card)).sort((a, b) => b.height - a.height)[0]
  const rounding = 5
  expect(age).toBeGreaterThan(reopened - afterPublish - rounding)
  expect(age).toBeLessThan(Date.now() - beforePublish + rounding)
})

test("the dashboard stops showing a value as current when no more come", async () => {
  const gateway = await gatewayFor("--dev")
  const page = await openPage(browser, `${gateway.url}/demos/dashboard`)
  const card = region(page, "Gateway sessions")
  await textOf(card.locator("strong")).toBe("1")
  gateway.signal("SIGSTOP")
  await textOf(card.locator("strong")).toBe("–")
  expect((await pointsOf(card)).at(-1).age).toBeGreaterThan(2900)
  gateway.signal("SIGCONT")
  await textOf(card.locator("strong")).toMatch(/^\d+$/)
})
