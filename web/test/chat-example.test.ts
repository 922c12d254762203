// examples/chat, started as a reader starts it.
import { spawn } from "node:child_process"
import { once } from "node:events"
import { mkdtempSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { afterAll, beforeAll, expect, test } from "vitest"
import { freePort, launchChromium } from "./harness"

const PASSWORD = "a long password"
const state = mkdtempSync(join(tmpdir(), "sluice-chat-"))
const faults = []
let [origin, log, example, browser] = ["", "", null, null]

beforeAll(async () => {
  const [PORT, GATEWAY_PORT] = [await freePort(), await freePort()]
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

test("two people log in, share a room, and part", async () => {
  const [alice, bob] = [await logIn("alice"), await logIn("bob", { width: 375, height: 667 })]
  await alice.sees("[aria-label=Online] h2").toEqual(["2 online"])
  await alice.enter("New room", "Plans")
  await alice.enter("Message", "before you came")
  await alice.enter("Someone's name", "bob")
  await bob.press("Plans")
  await bob.sees("article p").toEqual(["before you came"])

  await bob.page.getByLabel("Message").fill("a")
  await alice.sees(".typing").toEqual(["bob is typing…"])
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
  expect(await status(di, `/api/rooms/${channel}/messages`, { text: "hi" })).toBe(404)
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
