// Messages a second handed to a callback in Chromium: the client against a bare one-event-a-frame WebSocket.
import { expect, onTestFinished, test } from "vitest"
import { importGlobals, launchChromium, startGateway } from "./harness"

const MESSAGES = 200_000
const PER_REQUEST = 5000
const ROUNDS = 3

/** Runs in the page, and resolves once subscribed. `rate` then promises the messages a second. */
async function subscribe({ kind, token, expected }) {
  const { promise, resolve } = Promise.withResolvers()
  window.rate = promise
  let count = 0
  let first = 0
  const callback = ({ data }) => {
    if (data.text && ++count === 1) first = performance.now()
    if (count === expected) resolve((1000 * count) / (performance.now() - first))
  }
  if (kind === "client") {
    const client = connect("/ws", { token })
    client.subscribe("feed", callback)
    await client.publish("settle", 0)
    return
  }
  const socket = new WebSocket("/ws")
  const commands = [
    { type: "auth", token },
    { type: "subscribe", channel: "feed", id: 1 },
  ]
  socket.onopen = () => socket.send(JSON.stringify(commands))
  await new Promise((subscribed) => (socket.onmessage = subscribed))
  socket.onmessage = ({ data }) => callback(JSON.parse(data))
}

test("the client hands over at least 8 times the messages of a bare WebSocket", {
  timeout: 600_000,
}, async () => {
  const gateway = await startGateway()
  const browser = await launchChromium()
  onTestFinished(() => Promise.all([browser.close(), gateway.stop()]))
  const token = gateway.token({ admin: true })
  const body = JSON.stringify(
    Array(PER_REQUEST).fill({ channel: "feed", data: { text: "hello", price: 12.5 } }),
  )
  const request = { method: "POST", headers: { authorization: `Bearer ${token}` }, body }

  async function measure(kind) {
    const page = await browser.newPage()
    await page.goto(`${gateway.url}/healthz`)
    await importGlobals(page, `${gateway.url}/sluice.js`)
    await page.evaluate(subscribe, { kind, token, expected: MESSAGES })
    for (let sent = 0; sent < MESSAGES; sent += PER_REQUEST) {
      const response = await fetch(`${gateway.url}/api/publish`, request)
      expect(response.status).toBe(200)
      await response.arrayBuffer()
    }
    const rate = await page.evaluate(() => window.rate)
    await page.close()
    return Math.round(rate)
  }

  const rates = { bare: [], client: [] }
  for (let round = 0; round < ROUNDS; round++) {
    for (const kind of Object.keys(rates)) rates[kind].push(await measure(kind))
  }
  const median = (values) => values.toSorted((a, b) => a - b)[ROUNDS >> 1]
  const ratio = median(rates.client) / median(rates.bare)
  process.stdout.write(`messages a second: ${JSON.stringify(rates)}; medians: ${ratio.toFixed(1)} times\n`)
  expect(ratio).toBeGreaterThanOrEqual(8)
})
