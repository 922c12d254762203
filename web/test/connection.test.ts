import { test } from "./fixtures"
import { FALLBACK } from "./harness"

/** Runs in the page. It records the delays that the client picks, and cuts those below `skipBelow` short. */
function watchTimers([random, skipBelow]) {
  const start = setTimeout
  Math.random = () => random
  seen.delays = []
  window.setTimeout = (callback, delay) => {
    if (![30_000, 15_000, 10_000, 5000].includes(delay)) seen.delays.push(delay) // Not the deadlines.
    return start(callback, delay < skipBelow ? 0 : delay)
  }
}

test("one tick's commands share a frame, and a publish waits for the first connection", async ({
  start,
  expect,
}) => {
  const page = await (await start()).tab()
  const reply = await page.run(() => {
    open()
    client.subscribe("room.1", ({ channel, from, data }) => note("got")([channel, from, data]))
    client.psubscribe("room.*", ({ pattern }) => note("got")(pattern))
    return client.publish("room.1", { text: "hi" })
  })
  expect(reply).toEqual({ receivers: 2 })
  await page.poll("got").toEqual([["room.1", "alice", { text: "hi" }], "room.*"])
  expect(await page.seen("sockets")).toEqual([FALLBACK ? "http" : "sluice.batch"])
  expect(await page.run(() => client.transport)).toBe(FALLBACK ? "http" : "websocket")
  const frames = (await page.seen("frames")).map((frame) => frame.map(({ type }) => type))
  expect(frames).toEqual([["auth"], ["subscribe", "psubscribe", "publish"]])
  expect(await page.run(() => client.publish("room.1", 1, { echo: false }))).toEqual({ receivers: 0 })
})

test("a tick too large for one frame is split by bytes", async ({ start, expect }) => {
  const page = await (await start({ flags: ["--max-message-size", "64kb"] })).tab()
  const replies = await page.run(() => {
    open()
    return Promise.all(Array.from({ length: 8 }, () => client.publish("room", "€".repeat(9000))))
  })
  expect(replies).toHaveLength(8)
  expect((await page.seen("frames")).map((frame) => frame.length)).toEqual([1, 2, 2, 2, 2])
})

test.for(["SIGKILL", "SIGTERM"])("a restart by %s gives one gap", async (signal, { start, expect }) => {
  const { gateway, tab } = await start()
  const page = await tab()
  await page.run(() => {
    open()
    for (const name of ["room", "kept.1"])
      client.subscribe(name, note("got"), { onGap: () => note("gaps")(name) })
  })
  await page.settle()
  await gateway.stop(signal)
  await page.last("statuses").toBe("reconnecting")
  expect(await page.run(() => client.publish("room", "late").catch((error) => error.code))).toBe("offline")
  await gateway.start()
  await page.poll("gaps").toEqual(["room", "kept.1"])
  await gateway.publish("room", "again")
  await page.poll("got").toEqual(["again"])
  expect(await page.seen("statuses")).toEqual(["connected", "reconnecting", "connected"])
  expect(await page.seen("errors")).toEqual([])
})

test("a link that goes silent is noticed by ping, and a quiet one is kept", async ({ start, expect }) => {
  const { link, tab } = await start()
  const page = await tab({ via: link })
  await page.run(() => {
    open({ pingInterval: 4500 })
    client.subscribe("room", note("got"), { onGap: note("gaps") })
  })
  await expect.poll(async () => (await page.sent("ping")).length).toBeGreaterThan(1)
  expect(await page.seen("statuses")).toEqual(["connected"])
  link.freeze()
  expect(await page.run(() => client.publish("room", 1).catch((error) => error.code))).toBe("offline")
  link.thaw()
  await page.poll("gaps").toEqual([true])
})

test("back-off is jittered from the first try to the cap", async ({ start, expect }) => {
  const { gateway, tab } = await start()
  const page = await tab()
  await gateway.stop()
  await page.run(watchTimers, [0.125, 3000])
  await page.run(() => open())
  await expect
    .poll(async () => (await page.seen("delays")).slice(0, 7))
    .toEqual([125, 250, 500, 1000, 2000, 2500, 2500])
})

test.for(["online", "visible"])(
  "4029 waits long, yet %s tries at once",
  async (signal, { start, expect }) => {
    const { tab } = await start({ flags: ["--max-user-connections", "1"] })
    const [first, second] = [await tab(), await tab()]
    await first.run(() => open())
    await first.settle()
    await second.run(watchTimers, [0.5, 0])
    await second.run(() => open())
    await second.last("delays").toBe(45_000)
    expect(await second.seen("errors")).toContain("closed")
    second.claims.sub = "bob"
    await second.run(
      (signal) => (signal === "online" ? dispatchEvent(new Event(signal)) : setHidden(false)),
      signal,
    )
    await second.last("statuses").toBe("connected")
  },
)

test("an operator's close is final", async ({ start, expect }) => {
  const { gateway, tab } = await start()
  const page = await tab()
  await page.run(() => open())
  await page.settle()
  await gateway.api("POST", "/api/revoke", { sub: "alice" })
  await page.poll("statuses").toEqual(["connected", "closed"])
  await page.run(() => dispatchEvent(new Event("online")))
  expect(await page.seen("errors")).toEqual(["closed"])
  expect(await page.seen("asked")).toHaveLength(1)
})

test("passing refusals are retried, except for a publish", async ({ start, expect }) => {
  const page = await (await start()).tab()
  await page.run(() => {
    const refusals = new Map([
      ["auth", "unavailable"],
      ["subscribe", "unavailable"],
      ["track", "rate_limited"],
      ["unsubscribe", "rate_limited"],
      ["publish", "unavailable"],
    ])
    function passes({ type, id }) {
      const code = refusals.get(type)
      if (code) queueMicrotask(() => inject([{ type: "error", id, code }]))
      return !refusals.delete(type)
    }
    window.tamper = { sent: (commands) => commands.filter(passes) }
    open()
    window.room = client.presence("room", (people) => note("people")(people.length), { state: {} })
  })
  await page.last("people").toBe(1)
  expect(await page.run(() => client.publish("room", 1).catch((error) => error.code))).toBe("unavailable")
  await page.run(() => room.stop())
  await expect.poll(() => page.sent("unsubscribe")).toHaveLength(2)
  expect(await page.sent("publish")).toHaveLength(1)
  expect(await page.seen("sockets")).toHaveLength(1)
})

test("subscriptions beyond the rate limit get through, and admit the delay", async ({ start, expect }) => {
  const page = await (
    await start({ flags: ["--client-rate-limit", "20", "--max-subscriptions", "20"] })
  ).tab()
  await page.run(async () => {
    open()
    await client.publish("settle", 0)
    // In the same tick, so that the allowance cannot refill before the subscriptions.
    for (let i = 0; i < 60; i++) client.publish("spend", 0).catch(() => {})
    for (let i = 0; i < 20; i++) {
      client.watch(`room.${i}`, note("live"))
      client.subscribe(`room.${i}`, () => {}, { onGap: note("gaps") })
    }
  })
  await page.poll("live").toHaveLength(20)
  expect((await page.seen("gaps")).length).toBeGreaterThan(0)
  expect(await page.seen("errors")).toEqual([])
})

test("it works in a worker", async ({ start }) => {
  const { gateway, tab } = await start()
  const page = await tab()
  const source = `
    import { connect } from "${gateway.url}/sluice.js"
    const client = connect("${gateway.wsUrl}", { token: "${gateway.token(page.claims)}" })
    client.subscribe("room", ({ data }) => postMessage(data), { latest: true })
    client.publish("room", "from a worker")`
  await page.run((source) => {
    const url = URL.createObjectURL(new Blob([source], { type: "text/javascript" }))
    new Worker(url, { type: "module" }).onmessage = ({ data }) => note("got")(data)
  }, source)
  await page.poll("got").toEqual(["from a worker"])
})
