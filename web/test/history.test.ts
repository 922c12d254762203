// Listeners that open with `history` or `since`.
import { test } from "./fixtures"
import { startRedis } from "./harness"
import { publishRange, range, remove, whileAway } from "./history-kit"

const BOTH = [
  ["subscribe", "kept.1"],
  ["psubscribe", "kept.*"],
]

/** Opens a tab in which `listen(label, method, name, options)` notes numbers, "gap" and "synced" under the label. */
async function listeningTab(tab, settings = {}) {
  const page = await tab(settings)
  await page.run(prepare)
  const listen = (...args) => page.run((args) => void listen(...args), args)
  return { ...page, listen }
}

function prepare() {
  open()
  window.listen = (label, method, name, options) => {
    const hear = (message) => {
      window.newest = message
      note(label)(message.deleted ? "deleted" : [message.data].flat()[0])
    }
    const [onGap, onSynced] = ["gap", "synced"].map((word) => () => note(label)(word))
    return client[method](name, hear, { onGap, onSynced, ...options })
  }
}

const numbers = (heard) => heard.filter(Number.isInteger)

test.for(BOTH)(
  "%s opens with history, which has an age, and goes on live",
  async (call, { start, expect }) => {
    const { gateway, tab } = await start()
    await publishRange(gateway, "kept.1", 1, 5)
    const page = await listeningTab(tab)
    await page.listen("got", ...call, { history: 3 })
    await page.poll("got").toEqual([3, 4, 5, "synced"])
    expect(await page.run(() => newest.age)).toBeGreaterThan(0)
    await gateway.publish("kept.1", 6)
    await page.poll("got").toEqual([3, 4, 5, "synced", 6])
    expect(await page.run(() => newest.age)).toBeUndefined()
  },
)

test.for(BOTH)(
  "each latecomer to %s gets its own opening, and the others no repeat",
  async (call, { start, expect }) => {
    const { gateway, tab } = await start()
    await publishRange(gateway, "kept.1", 1, 5)
    const page = await listeningTab(tab)
    await page.listen("first", ...call, { history: 2 })
    await page.last("first").toBe("synced")
    await page.listen("plain", ...call, {})
    await page.last("plain").toBe("synced")
    await gateway.publish("kept.1", 6)
    await page.last("plain").toBe(6)
    await page.run(([method, name]) => {
      listen("same", method, name, { history: 2 })
      listen("short", method, name, { history: 1 })
      listen("long", method, name, { history: 50 })
      listen("latest", method, name, { latest: true })
    }, call)
    await page.last("long").toBe("synced")
    await page.settle()
    await gateway.publish("kept.1", 7)
    await page.last("latest").toBe(7)
    const wanted = {
      first: [4, 5, "synced", 6, 7],
      plain: ["synced", 6, 7],
      same: [5, 6, "synced", 7],
      short: [6, "synced", 7],
      long: [...range(1, 6), "synced", 7],
      latest: [6, "synced", 7],
    }
    expect(await page.run(() => seen)).toMatchObject(wanted)
  },
)

test.for(BOTH)(
  "latecomers to %s in the midst of traffic leave no hole and no repeat",
  async (call, { start, expect }) => {
    const { gateway, tab } = await start()
    const page = await listeningTab(tab)
    await page.listen("plain", ...call, {})
    await page.last("plain").toBe("synced")
    const published = (async () => {
      for (const number of range(1, 100)) await gateway.publish("kept.1", number)
    })()
    const labels = range(1, 10).map((index) => `late${index}`)
    for (const label of labels) await page.listen(label, ...call, { history: 100 })
    await published
    for (const label of ["plain", ...labels]) {
      await expect
        .poll(async () => (await page.seen(label)).filter((each) => each !== "synced"))
        .toEqual(range(1, 100))
    }
  },
)

test.for([
  ["subscribe", "kept.1", []],
  ["psubscribe", "kept.*", ["gap"]],
])("a reconnect of %s brings only what was missed", async ([method, name, gap], { start }) => {
  const { gateway, link, tab } = await start()
  await publishRange(gateway, "kept.1", 1, 2)
  const page = await listeningTab(tab, { via: link })
  await page.listen("got", method, name, { history: 10 })
  await page.last("got").toBe("synced")
  await whileAway(link, () => publishRange(gateway, "kept.1", 3, 4))
  await page.poll("got").toEqual([1, 2, "synced", ...gap, 3, 4, "synced"])
})

test("a reconnect brings more than the history, and a lost place the history again", async ({ start }) => {
  const { gateway, link, tab } = await start()
  await gateway.publish("kept.1", 0)
  const page = await listeningTab(tab, { via: link })
  await page.listen("got", "subscribe", "kept.1", { history: 2 })
  await page.last("got").toBe("synced")
  await whileAway(link, () => publishRange(gateway, "kept.1", 1, 3))
  await page.poll("got").toEqual([0, "synced", 1, 2, 3, "synced"])
  await whileAway(link, () => publishRange(gateway, "kept.1", 4, 200))
  await page.poll("got").toEqual([0, "synced", 1, 2, 3, "synced", "gap", 199, 200, "synced"])
})

test.for([
  ["subscribe", "long.1"],
  ["psubscribe", "long.*"],
])(
  "a reconnect in the middle of the opening of %s loses and repeats nothing",
  async (call, { start, expect }) => {
    const { gateway, link, tab } = await start()
    await publishRange(gateway, "long.1", 1, 600, "x".repeat(1000))
    const page = await listeningTab(tab, { via: link })
    await page.settle()
    link.throttle(200_000)
    await page.listen("got", ...call, { history: 1000 })
    await expect.poll(link.passed).toBeGreaterThan(200_000)
    link.throttle(0)
    expect(await page.seen("got")).not.toContain("synced")
    await whileAway(link, () => gateway.publish("long.1", 601))
    link.throttle(Infinity)
    await page.last("got").toBe("synced")
    expect(numbers(await page.seen("got"))).toEqual(range(1, 601))
  },
)

test("a listener whose live messages were lost with a history that was cut short gets onGap", async ({
  start,
  expect,
}) => {
  const { gateway, tab } = await start()
  const page = await listeningTab(tab)
  await page.listen("plain", "psubscribe", "long.*", {})
  await page.last("plain").toBe("synced")
  await page.run(() => {
    // As if the history were still on its way when the next subscribe is confirmed.
    const { parse } = JSON
    JSON.parse = (text) => {
      const events = parse(text)
      return window.stalled && Array.isArray(events) ? events.filter(({ type }) => type !== "synced") : events
    }
    window.stalled = true
    listen("short", "psubscribe", "long.*", { history: 1 })
  })
  await page.settle()
  await page.run(() => {
    window.stalled = false
    listen("long", "psubscribe", "long.*", { history: 2 })
  })
  await page.last("long").toBe("synced")
  await gateway.publish("long.1", 1)
  await page.poll("plain").toEqual(["synced", "gap", "synced", 1])
  expect(await page.seen("short")).toEqual(["synced", 1])
})

test("a page that reloads in the middle of a streamed answer gets all of it", async ({ start, expect }) => {
  const { gateway, tab } = await start()
  const before = await listeningTab(tab)
  await before.listen("got", "subscribe", "long.answer", { history: 1000 })
  let reloaded = false
  let count = 0
  const streamed = (async () => {
    while (!reloaded && count < 900) await gateway.publish("long.answer", ++count)
    await gateway.publish("long.answer", ++count)
  })()
  await expect.poll(() => before.seen("got")).toContain(5)
  await before.page.close()
  const after = await listeningTab(tab)
  await after.listen("got", "subscribe", "long.answer", { history: 1000 })
  await expect.poll(() => after.seen("got")).toContain("synced")
  reloaded = true
  await streamed
  await after.poll("got").toContain(count)
  expect((await after.seen("got")).filter((each) => each !== "synced")).toEqual(range(1, count))
})

test("since opens after a stored cursor, or gives onGap and the history", async ({ start, expect }) => {
  const { gateway, tab } = await start()
  const page = await listeningTab(tab)
  await page.listen("first", "subscribe", "kept.1", {})
  await page.last("first").toBe("synced")
  const cursors = {}
  for (const number of range(1, 4)) {
    await gateway.publish("kept.1", number)
    await page.last("first").toBe(number)
    cursors[number] = await page.run(() => newest.cursor)
  }
  const wanted = {
    from1: [2, 3, 4, "synced", 5],
    from3: [4, "synced", 5],
    from4: ["synced", 5],
    garbled: ["gap", 3, 4, "synced", 5],
    bare: ["gap", "synced", 5],
    none: [4, "synced", 5],
    pattern: ["gap", "synced", 5],
  }
  const pages = [page, await listeningTab(tab)]
  for (const each of pages) {
    await each.run((cursors) => {
      listen("from1", "subscribe", "kept.1", { since: cursors[1], history: 1 })
      listen("from3", "subscribe", "kept.1", { since: cursors[3] })
      listen("from4", "subscribe", "kept.1", { since: cursors[4], history: 3 })
      listen("garbled", "subscribe", "kept.1", { since: "nonsense", history: 2 })
      listen("bare", "subscribe", "kept.1", { since: "rubbish" })
      listen("none", "subscribe", "kept.1", { since: null, history: 1 })
      listen("pattern", "psubscribe", "kept.*", { since: cursors[1] })
    }, cursors)
    for (const label of Object.keys(wanted)) await each.last(label).toBe("synced")
  }
  await gateway.publish("kept.1", 5)
  for (const each of pages) await expect.poll(() => each.run(() => seen)).toMatchObject(wanted)
  expect(await page.seen("first")).toEqual(["synced", ...range(1, 5)])
})

test.for(BOTH)("%s with latest fills in what a hidden tab missed", async (call, { start, expect }) => {
  const { gateway, tab } = await start()
  await publishRange(gateway, "kept.1", 1, 2)
  const page = await listeningTab(tab)
  await page.listen("got", ...call, { history: 10, latest: true })
  await page.last("got").toBe("synced")
  await page.run(() => setHidden(true))
  await page.settle()
  for (const number of [3, 4]) expect(await gateway.publish("kept.1", number)).toEqual({ receivers: 0 })
  await page.run(() => setHidden(false))
  await page.poll("got").toEqual([1, 2, "synced", "gap", 3, 4, "synced"])
})

test("a gap in a cluster repeats nothing", async ({ start, expect, onTestFinished }) => {
  const redis = await startRedis()
  onTestFinished(redis.stop)
  const { gateway, tab } = await start({ flags: redis.flags })
  await publishRange(gateway, "kept.1", 1, 2)
  const page = await listeningTab(tab)
  await page.listen("plain", "subscribe", "kept.1", { history: 10 })
  await page.listen("latest", "psubscribe", "kept.*", { history: 10, latest: true })
  await page.last("latest").toBe("synced")
  await redis.cli("client", "kill", "type", "pubsub")
  for (const label of ["plain", "latest"]) await page.poll(label).toEqual([1, 2, "synced", "gap", "synced"])
  await gateway.publish("kept.1", 3)
  for (const label of ["plain", "latest"]) await page.last(label).toBe(3)
  expect(await page.seen("errors")).toEqual([])
})

test("delete tells the listeners, and leaves a latecomer nothing", async ({ start, expect }) => {
  const { gateway, tab } = await start()
  await gateway.publish("kept.1", 1)
  const page = await listeningTab(tab)
  await page.listen("first", "subscribe", "kept.1", { latest: true })
  await page.last("first").toBe("synced")
  expect(await page.run(() => client.delete("kept.1"))).toEqual({ receivers: 1 })
  await page.poll("first").toEqual([1, "synced", "deleted"])
  expect(await page.run(() => newest)).toMatchObject({ deleted: true, data: null })
  await page.listen("late", "subscribe", "kept.1", { latest: true })
  await page.listen("history", "subscribe", "kept.1", { history: 5 })
  for (const label of ["late", "history"]) await page.poll(label).toEqual(["synced"])
  await remove(gateway, "kept.1")
  await page.last("history").toBe("deleted")

  const reader = await listeningTab(tab, { publish: [] })
  expect(await reader.run(() => client.delete("kept.1").catch(({ code }) => code))).toBe("forbidden")
})

test("a bad history is its own listener's error alone", async ({ start, expect }) => {
  const { gateway, tab } = await start()
  await gateway.publish("kept.1", 1)
  const page = await listeningTab(tab)
  await page.listen("good", "subscribe", "kept.1", {})
  for (const history of [-1, 1.5, "5", Infinity]) {
    await expect(page.listen("bad", "subscribe", "kept.1", { history })).rejects.toThrow(
      `history is ${history}`,
    )
  }
  await page.listen("all", "subscribe", "kept.1", { history: Number.MAX_SAFE_INTEGER })
  await page.poll("all").toEqual([1, "synced"])
  expect(await page.seen("errors")).toEqual([])
})
