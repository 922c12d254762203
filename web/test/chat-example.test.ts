// examples/chat, started as a reader starts it.
import { spawn } from "node:child_process"
import { randomUUID } from "node:crypto"
import { once } from "node:events"
import { mkdtempSync, rmSync } from "node:fs"
import { createServer } from "node:http"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from "vitest"
import { createApp } from "../../examples/chat/server/app.js"
import { HEBREW, hasEllipsis, inView, overflowOf, PHONE, startsAtTheRight, TURNED } from "./demos-kit.ts"
import { launchChromium, listen } from "./harness"
import { reservePort } from "./ports"

const PASSWORD = "a long password"
const state = mkdtempSync(join(tmpdir(), "sluice-chat-"))
const faults = []
let [origin, log, example, browser] = ["", "", null, null]

beforeAll(async () => {
  const [PORT, GATEWAY_PORT] = [await reservePort(), await reservePort()]
  const env = { ...process.env, PORT, GATEWAY_PORT, SLUICE_WEBHOOK_GRACE: "1s", SLUICE_STATE_DIR: state }
  origin = `http://127.0.0.1:${PORT}`
  example = spawn(process.execPath, [join(import.meta.dirname, "../../examples/chat/start.js")], { env })
  for (const stream of [example.stdout, example.stderr]) stream.on("data", (text) => (log += text))
  browser = await launchChromium()
})

afterAll(async () => {
  await browser.close()
  if (example.kill()) await once(example, "exit")
  rmSync(state, { recursive: true })
})

async function openTab(context) {
  await expect.poll(() => log).toContain(`The chat is at ${origin}`)
  const page = await context.newPage()
  page.on("pageerror", (error) => faults.push(error))
  const heard = []
  page.on("websocket", (socket) => socket.on("framereceived", ({ payload }) => heard.push(payload)))
  await page.goto(origin)
  return {
    page,
    heard: () => heard.join(),
    press: (name) => page.getByRole("button", { name, exact: true }).click(),
    sees: (selector) => expect.poll(() => page.locator(selector).allTextContents()),
    async enter(label, text) {
      await page.getByLabel(label, { exact: true }).fill(text)
      await page.keyboard.press("Enter")
    },
    post: (path, data, from = origin) =>
      page.request.post(origin + path, { data, headers: { origin: from } }),
  }
}

async function logIn(user, viewport = undefined) {
  const tab = await openTab(await browser.newContext({ viewport }))
  await tab.page.getByLabel("Name").fill(user)
  await tab.enter("Password", PASSWORD)
  await tab.sees(".online").toContain(user)
  return tab
}

/** Logs in on a phone, and opens a new room. */
async function inRoom(user, title = "Room") {
  const tab = await logIn(user, PHONE)
  onTestFinished(async () => {
    await tab.page.context().close()
    expect(faults).toEqual([])
  })
  await tab.enter("New room", title)
  await tab.sees("main h1").toEqual([title])
  const [{ channel }] = await (await tab.page.request.get(`${origin}/api/rooms`)).json()
  const path = `/api/rooms/${channel}/messages`
  return {
    ...tab,
    /** As from another device. */
    write: (text) => tab.post(path, { text, key: randomUUID() }),
    stored: async () => (await (await tab.page.request.get(origin + path)).json()).map(({ text }) => text),
  }
}

test("two people log in, share a room, and part", async () => {
  const [alice, bob] = [await logIn("alice"), await logIn("bob", { width: 375, height: 667 })]
  await alice.sees("[aria-label=Online] h2").toEqual(["2 online"])
  await alice.enter("New room", "Plans")
  await alice.enter("Message", "before you came")
  await alice.enter("Someone's name", "bob")
  await bob.press("Plans")
  await bob.sees("article p").toEqual(["before you came"])

  // Typing shows for a few seconds only, so Bob goes on until it has been seen.
  const whileTyping = async () => {
    await bob.page.getByLabel("Message").press("a")
    return alice.page.locator(".typing").allTextContents()
  }
  await expect.poll(whileTyping).toEqual(["bob is typing…"])
  const markup = `<img src=x onerror=alert(1)> ${"w".repeat(80)}`
  await bob.enter("Message", markup)
  await alice.sees("article p").toEqual(["before you came", markup])
  await alice.sees(".typing").toEqual([""])
  await alice.enter("Message", "hello")
  await bob.sees("article p").toEqual(["before you came", markup, "hello"])
  expect(bob.heard()).not.toContain("onerror")
  expect(await bob.page.evaluate(() => document.documentElement.scrollWidth)).toBe(375)

  await alice.press("Remove bob")
  await bob.sees("main").toEqual([])
  expect(bob.heard()).toContain('"unsubscribed"')
  await alice.enter("Message", "meanwhile")
  await alice.sees("article p").toContain("meanwhile")
  await alice.enter("Someone's name", "bob")
  await bob.sees("article p").toContain("meanwhile")
  expect(bob.heard()).not.toContain("meanwhile")

  expect(log).not.toContain("has gone")
  await bob.page.close()
  await alice.sees(".online").toEqual(["alice"])
  await expect.poll(() => log).toContain("bob has gone")
  expect(faults).toEqual([])
})

test("the backend refuses what it should", async () => {
  const [cy, di] = [await logIn("cy"), await logIn("di")]
  const { channel } = await (await cy.post("/api/rooms", { title: "Own" })).json()
  const status = async (tab, ...request) => (await tab.post(...request)).status()
  expect(await status(cy, "/api/rooms", { title: "Other" }, "https://example.com")).toBe(403)
  expect(await status(di, "/api/login", { user: "cy", password: "another password" })).toBe(401)
  expect(await status(di, "/api/login", { user: "*", password: PASSWORD })).toBe(400)
  expect(await status(di, `/api/rooms/${channel}/messages`, { text: "hi", key: "1" })).toBe(404)
  expect(await status(di, `/api/rooms/${channel}/invite`, { user: "di" })).toBe(404)
  expect(await status(cy, `/api/rooms/${channel}/invite`, { user: "di" })).toBe(200)
  expect(await status(di, `/api/rooms/${channel}/kick`, { user: "cy" })).toBe(403)
  expect(await status(di, "/hooks/authorize", { user: "cy", channels: [channel] })).toBe(401)
  expect(await status(di, "/hooks/presence", { events: [] })).toBe(401)
})

test("logging out ends that browser's tabs, and no other device", async () => {
  const [laptop, phone] = [await logIn("eve"), await logIn("eve")]
  const otherTab = await openTab(laptop.page.context())
  await otherTab.sees(".online").toContain("eve")
  await laptop.press("Log out")
  await otherTab.sees(".login h1").toEqual(["Chat"])
  await phone.enter("New room", "Still here")
  await phone.sees("main h1").toEqual(["Still here"])
})

test("the log stays at its end through a turn of the phone, and one's own message is always shown", async () => {
  const { page, write, enter } = await inRoom("fay")
  const line = (text) => page.getByText(text, { exact: true })
  for (let n = 0; n < 30; n++) await write(`old ${n}`)
  await inView(line("old 29")).toBe(true)
  for (const size of [TURNED, PHONE]) {
    await page.setViewportSize(size)
    await write(`at ${size.width}`)
    await inView(line(`at ${size.width}`)).toBe(true)
  }
  await line("old 3").scrollIntoViewIfNeeded()
  await write("unseen")
  await inView(line("unseen")).toBe(false)
  await enter("Message", "mine")
  await inView(line("mine")).toBe(true)
})

test("long names fit a phone, Hebrew runs from the right, and what cannot be a message is not sent", async () => {
  const { page, enter, press, sees, stored } = await inRoom("w".repeat(20), "W".repeat(40))
  await enter("Message", "   ")
  await enter("Message", HEBREW)
  await sees("article:not(.unconfirmed) p").toEqual([HEBREW])
  expect(await startsAtTheRight(page.locator("article p"))).toBe(true)
  expect(await hasEllipsis(page.locator("main h1"))).toBe(true)
  await sees("[role=alert], .unconfirmed").toEqual([])

  await enter("Message", "x".repeat(2001))
  await sees("[role=alert]").toEqual(["Not sent: a message is at most 2000 characters."])
  expect(await page.getByLabel("Message").inputValue()).toHaveLength(2001)
  expect(await stored()).toEqual([HEBREW])
  expect(await overflowOf(page)).toBe(0)
  await press("Back to the rooms")
  expect(await page.locator("nav").evaluate((nav) => nav.scrollWidth)).toBe(PHONE.width)
})

test("a message without an answer is pending, then perhaps sent, and sending it again stores it once", async () => {
  const { page, enter, press, sees, stored } = await inRoom("gus")
  const held = []
  await page.route(/messages/, (route) =>
    route.request().method() === "POST" ? held.push(route) : route.continue(),
  )
  await enter("Message", "did it?")
  await sees(".unconfirmed").toEqual(["did it?Sending…"])
  await expect.poll(() => held).toHaveLength(1)
  await held[0].fetch()
  await held[0].abort()
  await sees(".unconfirmed").toEqual(["did it?Perhaps sent.Send again"])

  await page.unrouteAll()
  await press("Send again")
  await sees(".unconfirmed").toEqual([])
  await sees("article p").toEqual(["did it?"])
  expect(await stored()).toEqual(["did it?"])
})

test("a backend that does not answer is not taken for an empty room, a logout or a missing login", async () => {
  const { page, write, press, sees } = await inRoom("hal")
  await write("stored")
  await press("Back to the rooms")
  await page.route(/api/, (route) => route.abort())
  await press("Log out")
  await sees("header [role=alert]").toEqual(["The server did not answer."])
  await press("Room")
  await sees(".retry").toEqual(["Messages may be missing.Load again"])
  await page.unrouteAll()
  await press("Load again")
  await sees("article p, .retry").toEqual(["stored"])

  await page.route(/api/, (route) => route.abort())
  await page.reload()
  await sees(".banner").toEqual(["The server did not answer. Reload the page to try again."])
})

test("a session that the gateway closes says why, even in a room on a phone, and counts nobody", async () => {
  const { page, sees } = await inRoom("ida")
  const sockets = []
  await page.routeWebSocket(/ws$/, (near) => sockets.push(near) && near.connectToServer())
  await page.reload()
  await sees(".online").toContain("ida")
  await page.getByRole("button", { name: "Room", exact: true }).click()
  await sockets.at(-1).close({ code: 4003, reason: "closed by an operator" })
  await sees(".banner").toEqual([expect.stringMatching(/^Disconnected.*4003 closed by an operator/)])
  await inView(page.locator(".banner")).toBe(true)
  await sees("[aria-label=Online]").toEqual(["Who is online is not known"])
})

test("a change that the gateway did not take is reported as saved", async () => {
  const gateway = createServer((_, response) => response.writeHead(503).end("draining"))
  const logged = vi.spyOn(console, "error").mockImplementation(() => {})
  onTestFinished(() => void gateway.close(() => logged.mockRestore()))
  const gatewayUrl = `http://127.0.0.1:${await listen(gateway)}`
  const app = createApp({ origin, gatewayUrl, jwtSecret: "secret", hookSecret: "whsec_c2VjcmV0" })
  const post = (path, body, cookie = "") =>
    app.request(path, { method: "POST", headers: { origin, cookie }, body: JSON.stringify(body) })
  const login = await post("/api/login", { user: "jo", password: PASSWORD })
  const answer = await post("/api/rooms", { title: "Own" }, login.headers.get("set-cookie"))
  expect(await answer.text()).toMatch(/^That is saved, but the gateway could not be told/)
  expect(String(logged.mock.calls)).toContain("503: draining")
})
