// A gateway of its own for each test, and tabs on another origin that load the client from it.
import { createServer } from "node:http"
import { test as base } from "vitest"
import { startBlocked } from "./blocked"
import { FALLBACK, importGlobals, launchChromium, listen, startGateway } from "./harness"
import { startProxy } from "./proxy"

const KEPT = `
channels:
  - { match: "kept.*", keep: 100, ttl: 5m }
  - { match: "long.*", keep: 1000, ttl: 5m }
  - { match: "metrics.*", keep: 1, ttl: 5m }
`
const EVERYTHING = { subscribe: ["*"], publish: ["*"] }

/** Runs in the page. It gives tests `open`, `note`, `setHidden` and a record of what the client did. */
function instrument([wsUrl, blocked]) {
  const seen = { frames: [], sockets: [], dialed: [], asked: [], errors: [], statuses: [] }
  const note = (name) => (value) => {
    seen[name] = [...(seen[name] ?? []), value?.channel ? value.data : (value?.code ?? value ?? true)]
  }
  // `sockets` has each connection of the transport that is under test, and `frames` all that was sent on them.
  // A test may set `tamper.sent`, which gives the commands to pass on, and `tamper.received`, which may give a close code.
  function noteSent(frame) {
    seen.frames.push(JSON.parse(frame))
    return window.tamper?.sent ? JSON.stringify(tamper.sent(JSON.parse(frame))) : frame
  }
  window.WebSocket = class extends WebSocket {
    constructor(url, protocol) {
      super(url, protocol)
      seen.dialed.push(url)
      if (blocked) return
      seen.sockets.push(protocol)
      window.inject = (events) =>
        this.dispatchEvent(new MessageEvent("message", { data: JSON.stringify(events) }))
      this.addEventListener("message", ({ data }) => {
        const code = window.tamper?.received?.(data, this)
        if (code) this.dispatchEvent(new CloseEvent("close", { code }))
      })
    }
    send(frame) {
      super.send(noteSent(frame))
    }
  }

  const { fetch } = window
  const posted = new Map()
  const unfinished = {}
  async function openStream(url, request) {
    if (blocked) seen.sockets.push("http")
    const response = await fetch(url, request)
    if (!window.tamper) return response
    let rest = ""
    const events = new TransformStream({
      start(output) {
        window.inject = (events) => output.enqueue(`data: ${JSON.stringify(events)}\n\n`)
      },
      transform(text, output) {
        const fields = (rest + text).split("\n\n")
        rest = fields.pop()
        for (const field of fields) {
          const code = tamper.received?.(field)
          output.enqueue(`${code ? `data: ${JSON.stringify({ code })}` : field}\n\n`)
        }
      },
    })
    return new Response(
      response.body
        .pipeThrough(new TextDecoderStream())
        .pipeThrough(events)
        .pipeThrough(new TextEncoderStream()),
    )
  }
  window.fetch = (url, request) => {
    if (request?.method !== "POST") return fetch(url, request)
    if (!request.body) return openStream(url, request)
    const [header, handle] = request.body.match(/^(\S+) \d+\n/)
    if (!posted.has(header)) {
      const lines = ((unfinished[handle] ?? "") + request.body.slice(header.length)).split("\n")
      unfinished[handle] = lines.pop()
      const passed = lines.map((line) => `${line[0] === "[" ? noteSent(line) : line}\n`)
      posted.set(header, window.tamper?.sent ? header + passed.join("") : request.body)
    }
    return fetch(url, { ...request, body: posted.get(header) })
  }

  Object.assign(window, {
    wsUrl,
    seen,
    note,
    token({ force }) {
      seen.asked.push(force)
      return mint()
    },
    open(options) {
      window.client = connect(wsUrl, {
        token: (request) => token(request),
        onError: note("errors"),
        ...options,
      })
      client.onStatus(note("statuses"))
    },
    // Headless Chromium never hides a page by itself.
    setHidden(hidden) {
      Object.defineProperty(document, "hidden", { value: hidden, configurable: true })
      document.dispatchEvent(new Event("visibilitychange"))
    },
  })
}

export const test = base.extend({
  browser: [
    // biome-ignore lint/correctness/noEmptyPattern: Vitest reads a fixture's needs from this pattern.
    async ({}, use) => {
      const browser = await launchChromium({ ignoreDefaultArgs: ["--disable-back-forward-cache"] })
      await use(browser)
      await browser.close()
    },
    { scope: "file" },
  ],

  /** `start({flags, config})` gives the gateway, with a `link` that can fail and a way to open a `tab`. */
  async start({ browser, task }, use) {
    const { expect } = task.context
    const site = createServer((_, response) => response.setHeader("content-type", "text/html").end("<body>"))
    const origin = `http://127.0.0.1:${await listen(site)}`
    const context = await browser.newContext({ ignoreHTTPSErrors: true })
    const running = []
    const uncaught = []

    await use(async ({ flags = [], config = KEPT, secret = undefined, blocked = FALLBACK } = {}) => {
      const gateway = await (blocked ? startBlocked : startGateway)({
        flags: ["--allowed-origins", origin, ...flags],
        config,
        secret,
      })
      const link = await startProxy(gateway.port)
      running.push(gateway, link)

      async function tab({ via = gateway, before = undefined, ...claims } = {}) {
        const page = await context.newPage()
        const seen = (name) => page.evaluate((name) => seen[name] ?? [], name)
        const self = {
          page,
          claims: { ...EVERYTHING, ...claims },
          run: (code, argument = undefined) => page.evaluate(code, argument),
          seen,
          poll: (name) => expect.poll(() => seen(name)),
          last: (name) => expect.poll(async () => (await seen(name)).at(-1)),
          sent: async (type) => (await seen("frames")).flat().filter((command) => command.type === type),
          /** Replies keep their order, so after this one the page has all that the gateway sent before. */
          async settle() {
            await page.waitForFunction(() => client.status === "connected", null, { polling: 20 })
            await page.evaluate(() => client.publish("settle", 0).catch(() => {}))
          },
        }
        page.on("pageerror", (error) => uncaught.push(error))
        await page.exposeFunction("mint", () => gateway.token(self.claims))
        await before?.(page)
        await page.goto(origin)
        await importGlobals(page, `${gateway.url}/sluice.js`)
        await page.evaluate(instrument, [via.wsUrl, blocked])
        return self
      }
      return { gateway, link, tab }
    })

    await context.close()
    await Promise.all(running.map((part) => (part.end ?? part.stop)()))
    site.close()
    expect(uncaught).toEqual([])
  },
}).concurrent
