// The client within the gateway's limits.
import { test } from "./fixtures"

async function connected(start, options = {}) {
  const { gateway, tab } = await start(options)
  const page = await tab()
  await page.run(() => {
    open()
    window.outcomes = (promises) =>
      Promise.all(promises.map((promise) => promise.then(() => "ok").catch(({ code }) => code)))
  })
  await page.settle()
  return { gateway, page }
}

test("a message that is too large fails alone", async ({ start, expect }) => {
  const { page } = await connected(start)
  const publishBoth = () =>
    outcomes([client.publish("room", "x".repeat(1_100_000)), client.publish("room", 1)])
  expect(await page.run(publishBoth)).toEqual(["too_large", "ok"])
  expect([await page.seen("statuses"), await page.seen("errors")]).toEqual([["connected"], []])
})

test("the largest frame that the gateway takes is sent", async ({ start, expect }) => {
  const { page } = await connected(start, { flags: ["--max-message-size", "2000"] })
  const results = await page.run(() =>
    outcomes(Array.from({ length: 80 }, (_, extra) => client.publish("room", "x".repeat(1920 + extra)))),
  )
  const sizes = (await page.seen("frames")).map((frame) => JSON.stringify(frame).length)
  expect([Math.max(...sizes), [...new Set(results)]]).toEqual([2000, ["ok", "too_large"]])
})

test("a reload's limits reach a connected client", async ({ start, expect }) => {
  const { gateway, page } = await connected(start, { config: "max-message-size: 2kb" })
  const publish = () => page.run(() => outcomes([client.publish("room", "x".repeat(3000))]))
  expect(await publish()).toEqual(["too_large"])
  gateway.reload("max-message-size: 4kb")
  await expect.poll(publish).toEqual(["ok"])
  expect(await page.seen("sockets")).toHaveLength(1)
})

test.for([
  ["commands", ["--client-rate-limit", "20", "--max-subscriptions", "10"], 1],
  ["bytes", ["--client-byte-limit", "20kb", "--max-message-size", "20kb"], 2000],
])("presence that changes without pause leaves %s for chat", async ([, flags, size], { start, expect }) => {
  const { page } = await connected(start, { flags })
  const results = await page.run(async (size) => {
    const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms))
    const rooms = [1, 2, 3].map((room) =>
      client.presence(`room.${room}`, ([me]) => note(`state${room}`)(me?.state.trim())),
    )
    const messages = []
    for (let step = 0; step < 400; step++) {
      for (const room of rooms) room.set(String(step).padEnd(size))
      if (step % 25 === 0)
        messages.push(...(await outcomes([client.publish("room.1", "x".repeat(size / 2))])))
      await pause(7)
    }
    return messages
  }, size)
  expect(results).toEqual(Array(16).fill("ok"))
  for (const room of [1, 2, 3]) await page.last(`state${room}`).toBe("399")
})

test("states that follow each other closely are merged", async ({ start, expect }) => {
  const { page } = await connected(start)
  await page.run(() => {
    const room = client.presence("room", ([me]) => note("state")(me?.state))
    // However long the loop takes, the client sees no time pass.
    const stoppedAt = performance.now()
    performance.now = () => stoppedAt
    for (let step = 1; step <= 100; step++) room.set(step)
    delete performance.now
  })
  await page.last("state").toBe(100)
  expect((await page.sent("track")).map(({ state }) => state)).toEqual([1, 100])
})

test("pausing and resuming many subscriptions costs no message", async ({ start, expect }) => {
  const { gateway, page } = await connected(start)
  await gateway.publish("metrics.799", "value")
  const results = await page.run(async () => {
    // The client's reserve covers a burst that arrives 300 ms late, and a busy machine can take longer.
    const now = performance.now.bind(performance)
    const stoppedAt = now()
    performance.now = () => stoppedAt
    for (let i = 0; i < 800; i++) client.subscribe(`metrics.${i}`, note("got"), { latest: true })
    await client.publish("settle", 0)
    const delay = now() - stoppedAt
    performance.now = () => now() - delay

    const results = []
    for (const hidden of [true, false]) {
      await client.publish("settle", 0)
      setHidden(hidden)
      results.push(...(await outcomes(Array.from({ length: 20 }, () => client.publish("room", 1)))))
    }
    return results
  })
  expect(results).toEqual(Array(40).fill("ok"))
  await page.poll("got").toEqual(["value", "value"])
  expect(await page.sent("subscribe")).toHaveLength(1600)
})

test("a subscription that was never sent is not ended at the gateway", async ({ start, expect }) => {
  const { page } = await connected(start)
  const results = await page.run(async () => {
    for (let i = 0; i < 800; i++) client.subscribe(`metrics.${i}`, () => {}, { latest: true })
    for (const hidden of [true, false, true]) {
      await client.publish("settle", 0)
      setHidden(hidden)
    }
    return outcomes(Array.from({ length: 20 }, () => client.publish("room", 1)))
  })
  expect(results).toEqual(Array(20).fill("ok"))
  expect(await page.sent("unsubscribe")).toHaveLength((await page.sent("subscribe")).length)
})
