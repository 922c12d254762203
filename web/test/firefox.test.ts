// The client's main flows in Debian's Firefox, which Playwright cannot drive.
import { createServer } from "node:http"
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest"
import { importGlobals, launchFirefox, listen, startGateway } from "./harness"
import { startProxy } from "./proxy"

/** Each way to connect: what is added to the URL, the options of `connect`, and whether the bytes shrink. */
const WAYS = [
  { name: "with compression", query: "", options: {}, compressed: true },
  { name: "without compression", query: "?compress=false", options: {}, compressed: false },
  { name: "over HTTP", query: "", options: { transport: "http" }, compressed: false },
]

const config = `
channels:
  - { match: "room", keep: 100, compress: true }
  - { match: "metrics.*", keep: 1, compress: true }
`
const site = createServer((_, response) => response.setHeader("content-type", "text/html").end("<body>"))
let browser = null
let origin = ""

beforeAll(async () => {
  browser = await launchFirefox()
  origin = `http://127.0.0.1:${await listen(site)}`
})

afterAll(async () => {
  await browser?.close()
  site.close()
})

/** Runs in the page. */
function open(url, options) {
  window.seen = { errors: [] }
  window.note = (name) => (value) => {
    seen[name] = [...(seen[name] ?? []), value]
  }
  window.client = connect(url, { ...options, onError: ({ code }) => note("errors")(code) })
  client.onStatus(note("statuses"))
}

/** Starts a gateway, with a `link` that can fail and a way to open a `tab` through it. */
async function start({ query, options }) {
  const gateway = await startGateway({ flags: ["--allowed-origins", origin], config })
  const link = await startProxy(gateway.port)
  onTestFinished(() => Promise.all([gateway.stop(), link.stop()]))

  async function tab(sub) {
    const page = await browser.newPage()
    onTestFinished(() => page.close())
    await page.goto(origin)
    await importGlobals(page, `${gateway.url}/sluice.js`)
    const token = gateway.token({ sub, subscribe: ["*"], publish: ["*"] })
    await page.evaluate(open, link.wsUrl + query, { ...options, token })
    const seen = async (name) =>
      JSON.parse(await page.evaluate((name) => JSON.stringify(seen[name] ?? []), name))
    return {
      run: (code, argument = undefined) => page.evaluate(code, argument),
      poll: (name) => expect.poll(() => seen(name)),
      last: (name) => expect.poll(async () => (await seen(name)).at(-1)),
    }
  }
  return { gateway, link, tab }
}

/** Runs in the page. The reply to the publish shows that the subscription stands. */
async function joinRoom() {
  client.subscribe("room", ({ from, data }) => note("room")([from, data]))
  await client.publish("settle", 0)
}

describe.each(WAYS)("Firefox $name", (way) => {
  test("connects, subscribes and publishes", async () => {
    const { gateway, tab } = await start(way)
    const [alice, bob] = [await tab("alice"), await tab("bob")]
    await bob.last("statuses").toBe("connected")
    await bob.run(joinRoom)
    const texts = ["hi", "é✓".repeat(50_000), "bye"]
    const results = await alice.run(
      (texts) => Promise.all(texts.map((text) => client.publish("room", text))),
      texts,
    )
    expect(results).toMatchObject(texts.map(() => ({ receivers: 1 })))
    await bob.poll("room").toEqual(texts.map((text) => ["alice", text]))
    expect((await gateway.metric("sluice_written_bytes_total")) < 25_000).toBe(way.compressed)
    await bob.poll("errors").toEqual([])
  })

  test("follows a pattern's latest values", async () => {
    const { gateway, tab } = await start(way)
    const series = (data) => Array.from({ length: 1000 }, (_, i) => ({ channel: `metrics.${i}`, data }))
    await gateway.api("POST", "/api/publish", series(0))
    const alice = await tab("alice")
    await alice.run(() => {
      const values = {}
      const take = ({ channel, data }) => {
        values[channel] = data
      }
      client.psubscribe("metrics.*", take, { latest: true })
      Object.defineProperty(seen, "values", { get: () => Object.values(values) })
    })
    await alice.poll("values").toEqual(Array(1000).fill(0))
    for (let value = 1; value <= 10; value++) await gateway.api("POST", "/api/publish", series(value))
    await alice.poll("values").toEqual(Array(1000).fill(10))
  })

  test("sees people come and go", async () => {
    const { tab } = await start(way)
    const [alice, bob] = [await tab("alice"), await tab("bob")]
    for (const page of [alice, bob]) {
      await page.run(() => {
        const list = (people) => note("people")(people.map(({ user, state }) => `${user}:${state}`).sort())
        window.room = client.presence("room", list, { state: "here" })
      })
    }
    await bob.last("people").toEqual(["alice:here", "bob:here"])
    await alice.run(() => room.set("away"))
    await bob.last("people").toEqual(["alice:away", "bob:here"])
    await alice.run(() => client.close())
    await bob.last("people").toEqual(["bob:here"])
  })

  test("reconnects, and catches up", async () => {
    const { gateway, link, tab } = await start(way)
    const alice = await tab("alice")
    await alice.last("statuses").toBe("connected")
    await alice.run(joinRoom)
    link.cut()
    const missed = Array.from({ length: 50 }, (_, data) => ({ channel: "room", data }))
    await gateway.api("POST", "/api/publish", missed)
    await alice.poll("room").toEqual(missed.map(({ data }) => ["admin", data]))
    await alice.poll("statuses").toContain("reconnecting")
    await alice.last("statuses").toBe("connected")
  })
})
