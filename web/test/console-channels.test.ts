import { afterAll, expect, onTestFinished, test } from "vitest"
import {
  button,
  follow,
  gatewayFor,
  link,
  MARKUP,
  notices,
  openConsole,
  openSession,
  problems,
  publish,
  region,
  search,
  subscribed,
  textOf,
  textsOf,
  users,
} from "./console-kit.ts"
import { launchChromium, startGateway } from "./harness.ts"

const browser = await launchChromium()
afterAll(() => browser.close())

const payloads = (page) => page.locator(".payload")
const sessionCount = (gateway) => expect.poll(async () => (await gateway.api("GET", "/api/stats")).sessions)

test("lists, filters and follows names, and shows names and payloads as text", async () => {
  const gateway = await gatewayFor()
  const page = await openConsole(browser, gateway, "channels")
  const list = region(page, "Channels")
  await list.getByText("No channels").waitFor()
  await openSession(gateway, "alice", { channels: [MARKUP, "room[1]*"], patterns: ["metrics.*"] })
  await openSession(gateway, "bob", { channels: [MARKUP] })
  await textsOf(list.getByRole("listitem")).toEqual([`${MARKUP}2`, "metrics.*pattern1", "room[1]*1"])

  await list.getByText(MARKUP).click()
  await link(page, "Follow live messages").click()
  await subscribed(gateway, MARKUP)
  await gateway.publish(MARKUP, "<img src=x>")
  await textsOf(payloads(page)).toEqual(['"<img src=x>"'])
  expect(await page.locator(".feed .channel").textContent()).toBe(MARKUP)
  expect(await page.locator("main img").count()).toBe(0)

  // A channel's glob characters stand for themselves.
  await list.getByText("room[1]*").click()
  await link(page, "Follow live messages").click()
  await subscribed(gateway, "room\\[1]\\*")
  await gateway.publish("room1", "other")
  await gateway.publish("room[1]*", "mine")
  await textsOf(payloads(page)).toEqual(['"mine"'])

  await page.getByLabel("Filter by glob").fill("<img*")
  await page.keyboard.press("Enter")
  await textsOf(list.getByRole("listitem")).toEqual([`${MARKUP}2`])
  await page.getByLabel("Filter by glob").fill("&limit=1")
  await page.keyboard.press("Enter")
  await list.getByText("Nothing matches").waitFor()
})

test("publishes JSON with its numbers intact, and says why it cannot", async () => {
  const gateway = await gatewayFor()
  const page = await openConsole(browser, gateway, "channels")
  let received = ""
  const session = await openSession(gateway, "alice", { channels: ["room.1"] })
  session.on("data", (bytes) => (received += bytes)).resume()

  await publish(page, "room.1", "hello")
  await problems(page).toContain("not JSON")
  await publish(page, "x".repeat(513), "1")
  await problems(page).toContain("512")

  await publish(page, "room.1", `"${"x".repeat(1_100_000)}"`)
  await problems(page).toContain("max-message-size")

  await publish(page, "room.1", '{"id": 12345678901234567891}')
  await notices(page).toContain("Published on room.1 to 1 receiver.")
  await problems(page).toBe("")
  await expect.poll(() => received).toContain('"data":{"id": 12345678901234567891}')
  expect(received).toContain('"from":"operator"')
  await sessionCount(gateway).toBe(1)
})

test("keeps the newest messages of a flood, pauses, marks a gap, and lets go when stopped", async () => {
  const gateway = await gatewayFor()
  const page = await openConsole(browser, gateway, "channels")
  const pane = region(page, "Follow")
  await page.getByLabel("Pattern", { exact: true }).fill("x".repeat(513))
  await page.keyboard.press("Enter")
  await textOf(pane.getByRole("alert")).toContain("512")
  await pane.getByText("Not following").waitFor()

  await follow(page, gateway, "flood.*")
  const flood = Array.from({ length: 1000 }, (_, data) => ({ channel: "flood.1", data }))
  await gateway.api("POST", "/api/publish", flood)
  await textsOf(payloads(page)).toEqual(
    flood
      .slice(-100)
      .map(({ data }) => String(data))
      .reverse(),
  )

  await button(pane, "Pause").click()
  await gateway.publish("flood.1", "y".repeat(5000))
  await pane.getByText("1,001 messages").waitFor()
  expect(await payloads(page).first().textContent()).toBe("999")
  await button(pane, "Resume").click()
  await textOf(payloads(page).first()).toMatch(/^"y{1999} and 3,002 more characters$/)

  await gateway.restart()
  await pane.getByText("Messages may have been missed").waitFor()
  const [{ id }] = (await gateway.api("GET", "/api/sessions")).items
  await gateway.api("DELETE", `/api/sessions/${id}`)
  await textOf(pane.getByRole("status")).toBe("Closed")

  await follow(page, gateway, "again.*")
  await button(pane, "Stop").click()
  await sessionCount(gateway).toBe(0)
})

test("shows payloads as they were written, and a space at the end of a name", async () => {
  const gateway = await startGateway({ config: 'channels: [{ match: "orders.*", keep: 10 }]' })
  onTestFinished(() => gateway.stop())
  const page = await openConsole(browser, gateway, "channels")
  const signs = (scope) =>
    expect.poll(() =>
      scope
        .locator(".unseen")
        .evaluateAll((all) => all.map((one) => getComputedStyle(one, "::before").content)),
    )

  await follow(page, gateway, "orders.* ")
  await signs(region(page, "Follow").getByRole("heading")).toEqual(['"␣"'])
  await openSession(gateway, "alice", { channels: ["orders\u200b.1"] })
  await signs(region(page, "Channels")).toEqual(['"␣"', '"U+200B"'])

  const payload = '{"id":9007199254740993,"2":1.0,"1":1e2,"data":"\\u00e9"}'
  await follow(page, gateway, "orders.*")
  await publish(page, "orders.1", payload)
  await textsOf(payloads(page)).toEqual([payload])
  await page.getByLabel("Name", { exact: true }).fill("orders.1")
  await page.keyboard.press("Enter")
  await textsOf(payloads(region(page, "Kept messages"))).toEqual([payload])
})

test("on a phone, a long channel squeezes neither its sender nor itself", async () => {
  const gateway = await gatewayFor()
  const channel = "tenant.3f2b8c1e-7a4d-4e9b-b6c0-5d1f9a8e7c21.orders.created"
  const page = await openConsole(browser, gateway, "channels", { viewport: { width: 320, height: 740 } })
  const boxOf = (selector) => page.locator(selector).boundingBox()
  await follow(page, gateway, "tenant.*")
  await gateway.publish(channel, 1)
  const sender = await boxOf(".feed .user")
  expect(sender.width).toBeGreaterThan(sender.height)

  await openSession(gateway, "alice", { subscribe: ["room"], channels: [channel] })
  const [{ id }] = (await gateway.api("GET", "/api/sessions?user=alice")).items
  await page.goto(`${gateway.url}/console#session?id=${id}`)
  expect((await boxOf("[aria-label=Refusals] p > .name")).width).toBeGreaterThan(200)
})

test("a name with the signs of URLs, markup and globs survives every link, Back and a reload", async () => {
  const gateway = await startGateway({ config: 'channels: [{ match: "*", keep: 1 }]' })
  onTestFinished(() => gateway.stop())
  const name = `${MARKUP}#a&after=b%20+ %zz?/..[*]\\ שלום\u202e`
  const commands = [{ type: "track", channel: name, state: 1 }]
  await openSession(gateway, name, { channels: [name], commands })
  await gateway.publish(name, "kept")
  const page = await openConsole(browser, gateway, "sessions")
  await search(page, name, name)
  await link(page, "Open the channel").click()
  await textOf(region(page, "Channel")).toContain(`${name}1 subscriber`)
  await page.reload()
  await textsOf(payloads(region(page, "Kept messages"))).toEqual(['"kept"'])

  await link(page, "Follow live messages").click()
  await textOf(region(page, "Follow").getByRole("status")).toBe("Following")
  await gateway.publish(name, "live")
  await textsOf(page.locator(".feed .channel")).toEqual([name])

  await page.goBack()
  await region(page, "Presence").getByRole("link").click()
  await link(page, "All sessions of this user").click()
  await textsOf(users(page)).toEqual([name])
  expect(await page.getByLabel("User", { exact: true }).inputValue()).toBe(name)
})
