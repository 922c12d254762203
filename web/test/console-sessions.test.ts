import { createConnection } from "node:net"
import { afterAll, expect, onTestFinished, test } from "vitest"
import {
  button,
  fillBacklog,
  gatewayFor,
  link,
  MARKUP,
  openConsole,
  openPage,
  openSession,
  problems,
  region,
  search,
  textOf,
  textsOf,
  users,
} from "./console-kit.ts"
import { launchChromium } from "./harness.ts"
import { reservePort } from "./ports.ts"

const browser = await launchChromium()
afterAll(() => browser.close())

const MB = 2 ** 20

const crowd = (gateway, size) =>
  Promise.all(Array.from({ length: size }, (_, index) => openSession(gateway, `user-${index}`)))
const lines = (page, name) => textsOf(region(page, name).getByRole("listitem"))
const focus = (page) =>
  expect.poll(() =>
    page.evaluate(
      () => document.activeElement.ariaLabel ?? document.activeElement.name ?? document.activeElement.tagName,
    ),
  )

test("finds one user among 300, with her subscriptions and refusals, at URLs that can be shared", async () => {
  const gateway = await gatewayFor()
  await crowd(gateway, 300)
  const user = "alice+a&b#c@example.test"
  const alice = await openSession(gateway, user, {
    subscribe: ["room.*"],
    channels: ["room.1", MARKUP],
    patterns: ["room.*"],
  })
  const page = await openConsole(browser, gateway, "sessions")
  await search(page, "alice")
  await page.getByText("Not connected").waitFor()
  await search(page, user)
  await textsOf(users(page)).toEqual([user])
  await page.reload()
  await textsOf(users(page)).toEqual([user])
  expect(await page.getByLabel("User", { exact: true }).inputValue()).toBe(user)
  await link(page, user).click()

  const colleague = await openConsole(browser, gateway, new URL(page.url()).hash.slice(1))
  await lines(colleague, "Subscriptions").toEqual(["room.1", "room.*pattern"])
  await lines(colleague, "Refusals").toEqual([expect.stringContaining(`forbiddensubscribe ${MARKUP}`)])
  await textOf(region(colleague, "Session")).toMatch(/Token expiresin (5\d min|1 h).*keeping up/)
  expect(await colleague.locator("main img").count()).toBe(0)

  alice.destroy()
  await problems(page).toContain("No node has this session")
  expect(await button(page, "Close").count()).toBe(0)
})

test("names the transport of a session on the Redis port", async () => {
  const port = await reservePort()
  const gateway = await gatewayFor("--resp-listen", `127.0.0.1:${port}`)
  const socket = createConnection(port, "127.0.0.1").on("error", console.error).resume()
  onTestFinished(() => void socket.destroy())
  socket.write(`AUTH ${gateway.token({ sub: "shop" })}\r\n`)
  const page = await openConsole(browser, gateway, "sessions")
  await textOf(region(page, "Sessions")).toMatch(/shop.* · Redis/)
})

test("says why a user does not get a channel", async () => {
  const gateway = await gatewayFor()
  await openSession(gateway, "alice", { subscribe: ["room.*"], channels: ["room.a", "room.slow", "secret"] })
  await openSession(gateway, "bob")
  await gateway.api("POST", "/api/revoke", { sub: "bob" })
  const page = await openConsole(browser, gateway, "sessions")
  async function verdict(user, channel, ...expected) {
    await search(page, user, channel)
    await lines(page, "Delivery").toEqual(expected.map((words) => expect.stringMatching(words)))
  }

  await verdict("alice", "room.a", /^Receiving.*through room.a/)
  await page.getByText("No rule keeps this channel").waitFor()
  await verdict("alice", "room.A", /^Not subscribed.*come close: room.a/)
  await verdict("alice", "secret", /^Refused.*does not grant/)
  await verdict("Alice", "room.a", /^Not connected.*similar name.*alice/)
  await verdict("bob", "room.a", /^Not connected/, /^Earlier.*revoked/)
  await fillBacklog(gateway, "alice", "room.slow", 2 * MB)
  await verdict("alice", "room.slow", /^Behind.*MB are waiting/)
})

test("shows long names whole, and ages by the gateway's clock", async () => {
  const gateway = await gatewayFor()
  const names = [
    "3f2b8c1e-7a4d-4e9b-b6c0-5d1f9a8e7c21",
    "maria.fernanda.oliveira@subsidiary.example-corporation.test",
  ]
  for (const name of names) await openSession(gateway, name)
  const page = await openConsole(browser, gateway, "sessions")
  await page.clock.setSystemTime(Date.now() + 2 * 3_600_000)
  await page.reload()

  const fits = (name) =>
    name.getBoundingClientRect().right <= name.closest("td").getBoundingClientRect().right
  for (const name of names) expect(await page.getByText(name).evaluate(fits), name).toBe(true)
  await textsOf(page.locator(".sessions time")).toEqual(names.map(() => expect.stringMatching(/^\d+ s ago$/)))
})

test("by keyboard, the focus starts in the field, reaches any row in a few keys, and is never lost", async () => {
  const gateway = await gatewayFor()
  await crowd(gateway, 100)
  const order = (await gateway.api("GET", "/api/sessions")).items.map(({ user }) => user)
  const page = await openPage(browser, `${gateway.url}/console#sessions`)
  const focused = textOf(page.locator(":focus"))
  async function press(...keys) {
    for (const key of keys) await page.keyboard.press(key)
  }

  await focus(page).toBe("token")
  await page.keyboard.insertText(gateway.token({ sub: "operator", admin: true }))
  await press("Enter")
  await textsOf(users(page)).toEqual(order)
  await focus(page).toBe("MAIN")
  await press("Tab", "Tab", "Tab", "Tab")
  await focused.toBe(order[0])
  await press("End", "PageUp", "PageUp", "ArrowUp", "Tab")
  await focus(page).toBe(`Close the session of ${order[78]}`)

  await press("Enter")
  await focused.toBe("Cancel")
  await press("Escape")
  await expect.poll(() => page.locator("dialog").count()).toBe(0)
  await focus(page).toBe(`Close the session of ${order[78]}`)
  await press("Enter")
  await focused.toBe("Cancel")
  await press("Tab", "Enter")
  await focused.toBe(order[79])

  // A row that leaves by itself hands the focus on too.
  await gateway.api("POST", "/api/revoke", { sub: order[79] })
  await focused.toBe(order[80])
  await press("Tab", "Tab")
  await focused.toBe("Dismiss")
  await press("Enter")
  await focus(page).toBe("MAIN")

  await button(page, "Sign out").press("Enter")
  await focus(page).toBe("token")
})

test("holds rows still under the keyboard's focus", async () => {
  const gateway = await gatewayFor()
  for (const user of ["first", "second"]) await openSession(gateway, user, { channels: [user] })
  await fillBacklog(gateway, "first", "first", MB)
  const page = await openConsole(browser, gateway)
  await textsOf(users(page)).toEqual(["first", "second"])

  await link(page, "Find a user").press("Tab")
  await fillBacklog(gateway, "second", "second", 3 * MB)
  await textOf(page.getByRole("row", { name: /^second/ }).locator("b")).toMatch(/^[23][\d.]* MB/)
  expect(await users(page).allTextContents()).toEqual(["first", "second"])
})
