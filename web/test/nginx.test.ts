import { randomBytes } from "node:crypto"
import { expect, onTestFinished, test } from "vitest"
import { FALLBACK, launchChromium, startGateway, startNginx, startRedis } from "./harness"

const CLIENTS = 8

/** Runs in the page: clients that note all they hear, and a publisher that notes what was accepted. */
async function startTraffic({ token, count }) {
  const { connect } = await new Function("return import('/sluice.js')")() // out of reach of Vitest's rewriting
  const readers = Array.from({ length: count }, () => {
    const reader = { heard: [], gaps: 0, connections: 0, errors: [] }
    const client = connect(`wss://${location.host}/ws`, {
      token,
      onError: (e) => reader.errors.push(e.message),
    })
    client.onStatus((status) => status === "connected" && reader.connections++)
    client.subscribe("orders.1", ({ data }) => reader.heard.push(data), { onGap: () => reader.gaps++ })
    return reader
  })
  window.traffic = { readers, accepted: [], refused: [], publishing: true }
  window.published = (async () => {
    for (let data = 1; traffic.publishing; data++) {
      const body = JSON.stringify({ channel: "orders.1", data })
      const headers = { authorization: `Bearer ${token}` }
      const response = await fetch("/api/publish", { method: "POST", headers, body })
      traffic[response.ok ? "accepted" : "refused"].push(data)
      await response.text()
      await new Promise((resolve) => setTimeout(resolve, 10))
    }
  })()
}

test("behind nginx, restarting both nodes in turn loses no kept message", async () => {
  const redis = await startRedis()
  onTestFinished(redis.stop)
  const secret = randomBytes(32).toString("hex")
  const nodes = []
  while (nodes.length < 2) {
    const node = await startGateway({
      flags: redis.flags,
      secret,
      config: 'channels: [{ match: "orders.*", keep: 10000 }]',
    })
    onTestFinished(() => node.stop())
    nodes.push(node)
  }
  const nginx = await startNginx(nodes, { blocking: FALLBACK })
  onTestFinished(nginx.stop)

  const browser = await launchChromium()
  onTestFinished(() => browser.close())
  const page = await browser.newPage({ ignoreHTTPSErrors: true })
  await page.goto(`https://127.0.0.1:${nginx.port}/healthz`)
  const token = nodes[0].token({ backend: true, subscribe: ["orders.*"], publish: ["orders.*"] })
  await page.evaluate(startTraffic, { token, count: CLIENTS })

  const traffic = () => page.evaluate(() => window.traffic)
  const stats = (node) => node.api("GET", "/api/stats")
  async function everyoneHears(message) {
    const deaf = async () => (await traffic()).readers.filter(({ heard }) => !(heard.at(-1) >= message))
    await expect.poll(async () => (await deaf()).length).toBe(0)
  }
  const trafficFlows = async () => everyoneHears(((await traffic()).accepted.at(-1) ?? 0) + 20)

  await trafficFlows()
  for (const node of nodes) {
    expect((await stats(node)).sessions).toBeGreaterThan(0)
    await node.restart("SIGTERM")
    // nginx has taken the node back once it sends it publishes.
    await expect.poll(async () => (await stats(node)).messagesIn).toBeGreaterThan(0)
    await trafficFlows()
  }
  await page.evaluate(() => {
    window.traffic.publishing = false
    return window.published
  })
  await everyoneHears((await traffic()).accepted.at(-1))

  // A publish that meets a node's last moment may be refused, and yet have been delivered.
  const { readers, accepted, refused } = await traffic()
  expect(refused.length).toBeLessThanOrEqual(nodes.length)
  for (const { heard, gaps, connections, errors } of readers) {
    const sure = heard.filter((data) => !refused.includes(data))
    expect(sure).toEqual(accepted.filter((data) => data >= heard[0]))
    expect({ gaps, errors }).toEqual({ gaps: 0, errors: [] })
    expect(connections).toBeGreaterThan(1)
  }
})
