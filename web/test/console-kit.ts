// What the console's and the demos' tests share: watched pages, and bare sessions that can stall.
import { randomBytes } from "node:crypto"
import { once } from "node:events"
import { createServer, request } from "node:http"
import { expect, onTestFinished } from "vitest"
import { addresses, listen, startGateway, startRedis } from "./harness.ts"

export const MARKUP = '<img src=x onerror="window.injected=true">'

// A bare session answers no ping, and must last however long its test takes.
const RARE_PINGS = ["--heartbeat", "10m"]

/** A gateway that stops with the test. */
export async function gatewayFor(...flags) {
  const gateway = await startGateway({ flags: [...RARE_PINGS, ...flags] })
  onTestFinished(() => gateway.stop())
  return gateway
}

/** Nodes that share a Redis and a key, and stop with the test. Each knows the `id` that it started with. */
export async function clusterFor(size, { flags = [], config = "" } = {}) {
  const redis = await startRedis()
  onTestFinished(redis.stop)
  const secret = randomBytes(32).toString("hex")
  async function addNode() {
    const node = await startGateway({ flags: [...redis.flags, ...RARE_PINGS, ...flags], config, secret })
    onTestFinished(() => node.stop())
    return Object.assign(node, { id: (await node.api("GET", "/api/stats")).id })
  }
  const nodes = []
  while (nodes.length < size) nodes.push(await addNode())
  return { redis, nodes, addNode }
}

/** A proxy that gives each request to the next node, and passes no WebSocket. It stands in for a gateway. */
export async function balancerFor(nodes, { rewriteHost = false } = {}) {
  let turn = 0
  const server = createServer((incoming, outgoing) => {
    const { url, port } = nodes[turn++ % nodes.length]
    const { upgrade, connection, ...headers } = incoming.headers
    if (rewriteHost) headers.host = `localhost:${port}`
    const forwarded = request(
      url + incoming.url,
      { method: incoming.method, headers, agent: false },
      (answer) => {
        outgoing.writeHead(answer.statusCode, answer.headers).flushHeaders()
        answer.pipe(outgoing)
      },
    )
    forwarded.on("error", () =>
      outgoing.headersSent ? outgoing.destroy() : outgoing.writeHead(502).end("<h1>Down</h1>"),
    )
    outgoing.on("close", () => forwarded.destroy())
    incoming.pipe(forwarded)
  })
  onTestFinished(() => server.close().closeAllConnections())
  return { ...nodes[0], ...addresses(await listen(server)) }
}

/** Opens a page that fails the test if it throws, breaks its Content-Security-Policy or calls another host. */
export async function openPage(browser, url, options = {}) {
  const context = await browser.newContext(options)
  const page = await context.newPage()
  const faults = []
  page.setDefaultTimeout(30_000)
  page.on("pageerror", (error) => faults.push(error.message))
  page.on("console", (line) => /Content.Security.Policy/.test(line.text()) && faults.push(line.text()))
  page.on("request", (sent) => new URL(sent.url()).origin === new URL(url).origin || faults.push(sent.url()))
  onTestFinished(async () => {
    await context.close()
    expect(faults).toEqual([])
  })
  await page.goto(url)
  return page
}

export const region = (page, name) => page.getByRole("region", { name, exact: typeof name === "string" })
export const button = (scope, name) => scope.getByRole("button", { name, exact: true })
export const textOf = (locator) => expect.poll(() => locator.textContent())
export const textsOf = (locator) => expect.poll(() => locator.allTextContents())

export const link = (scope, name) => scope.getByRole("link", { name, exact: true })
export const figure = (page, name) => region(page, name).locator("strong")
export const users = (page) => page.locator(".sessions .user")
export const health = (page) => textOf(page.getByRole("banner").getByRole("status"))
export const notices = (page) => textOf(page.getByRole("log"))
export const problems = (scope) =>
  expect.poll(async () => (await scope.getByRole("alert").allTextContents()).join("\n"))

export async function publish(page, channel, data) {
  await page.getByLabel("Channel", { exact: true }).fill(channel)
  await page.getByLabel("Data, as JSON").fill(data)
  await button(page, "Publish").click()
}

export async function applyLimits(page, value, setting = "client-output-buffer-limit") {
  await button(page, "Edit limits").click()
  await page.getByLabel(setting).fill(value)
  await button(page, "Apply").click()
}

export async function search(page, user, channel = "") {
  await page.getByLabel("Channel (optional)").fill(channel)
  await page.getByLabel("User", { exact: true }).fill(user)
  await page.keyboard.press("Enter")
}

export async function signIn(page, token) {
  await page.getByLabel("Admin token").fill(token)
  await page.keyboard.press("Enter")
}

export async function openConsole(browser, gateway, view = "overview", options = {}) {
  const page = await openPage(browser, `${gateway.url}/console#${view}`, options)
  await signIn(page, gateway.token({ sub: "operator", admin: true }))
  await button(page, "Sign out").waitFor()
  return page
}

/** Follows a pattern in the Channels view, and waits until the gateway has the subscription. */
export async function follow(page, gateway, pattern) {
  await page.getByLabel("Pattern", { exact: true }).fill(pattern)
  await page.keyboard.press("Enter")
  await subscribed(gateway, pattern)
}

export function subscribed(gateway, pattern) {
  const patterns = async () =>
    (await gateway.api("GET", "/api/channels?node=all&limit=1000")).items.map((item) => item.pattern)
  return expect.poll(patterns).toContain(pattern)
}

/** A masked text frame. A mask of zeros leaves the payload as it is. */
function frame(value) {
  const payload = Buffer.from(JSON.stringify(value))
  const size = payload.length
  const length = size < 126 ? [0x80 | size] : [0x80 | 126, size >> 8, size & 0xff]
  return Buffer.concat([Buffer.from([0x81, ...length, 0, 0, 0, 0]), payload])
}

/** Opens a WebSocket as a bare socket, with its subscriptions in place. It reads nothing until `resume()`. */
export async function openSession(
  gateway,
  sub,
  { channels = [], patterns = [], commands = [], subscribe = ["*"] } = {},
) {
  const handshake = request(`${gateway.url}/ws`, {
    headers: {
      connection: "Upgrade",
      upgrade: "websocket",
      "sec-websocket-version": "13",
      "sec-websocket-key": Buffer.alloc(16).toString("base64"),
      authorization: `Bearer ${gateway.token({ sub, subscribe, publish: subscribe })}`,
    },
  })
  handshake.on("response", ({ statusCode }) => handshake.destroy(new Error(`refused with ${statusCode}`)))
  const [, socket] = await once(handshake.end(), "upgrade")
  socket.on("error", () => socket.destroy())
  socket.write(
    frame([
      ...channels.map((channel) => ({ type: "subscribe", channel })),
      ...patterns.map((pattern) => ({ type: "psubscribe", pattern })),
      ...commands,
      { type: "ping", id: 1 },
    ]),
  )
  await new Promise((resolve) => {
    socket.on("data", function untilAnswered(bytes) {
      if (bytes.includes('"id":1')) resolve(socket.off("data", untilAnswered).pause())
    })
  })
  return socket
}

/** Publishes on a stalled user's channel until this many bytes wait for them, or they have been dropped. */
export async function fillBacklog(gateway, user, channel, bytes) {
  for (;;) {
    const { items } = await gateway.api("GET", "/api/sessions?limit=1000")
    const session = items.find((item) => item.user === user)
    if (!session || session.queuedBytes >= bytes) return
    await gateway.publish(channel, "x".repeat(200_000))
  }
}
