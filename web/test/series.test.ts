// The hooks that open with kept messages, and drop what is gone. All run under StrictMode.
import { setTimeout as sleep } from "node:timers/promises"
import { test } from "./fixtures"
import { startRedis } from "./harness"
import { publishRange, range, readHistory, remove, whileAway } from "./history-kit"
import { reactTab } from "./react-kit"

/** Runs in the page. */
function showSeries(options) {
  window.useView = function useView() {
    window.series = useSeries("kept.*", { ...options, onSynced: () => note("synced")() })
    return Object.fromEntries(
      [...series].map(([name, points]) => [name, points.map(({ data }) => data)]).sort(),
    )
  }
  render({})
}

/** Runs in the page. */
function showValues() {
  window.useView = () => [
    [
      ...usePattern("kept.*", { latest: true, onGap: note("gaps"), onSynced: () => note("synced")() }).keys(),
    ].sort(),
    [...useSeries("kept.*", { latest: true }).keys()].sort(),
    useLatest("kept.a") ?? "none",
  ]
  render({})
}

test("useSeries opens with timed points, stays bounded, and keeps unchanged series", async ({
  start,
  expect,
}) => {
  const { gateway, link, tab } = await start()
  const began = Date.now()
  await publishRange(gateway, "kept.a", 1, 5)
  await publishRange(gateway, "kept.b", 1, 1)
  await sleep(2000)
  const opened = Date.now()
  const page = await reactTab(tab, expect, { via: link })
  await page.run(showSeries, { history: 3 })
  await page.shows({ "kept.a": [3, 4, 5], "kept.b": [1] })
  const shown = Date.now()
  expect(new Set(await page.seen("commits")).size).toBe(2) // Empty, then whole.
  await page.run(() => void Object.assign(window, { before: series.get("kept.b") }))
  await publishRange(gateway, "kept.a", 6, 20)
  await page.shows({ "kept.a": [18, 19, 20], "kept.b": [1] })
  const [live, kept] = await page.run(() => ["kept.a", "kept.b"].map((name) => series.get(name)[0].time))
  expect(live).toBeGreaterThan(opened)
  expect(kept).toBeGreaterThan(began - 10)
  expect(kept).toBeLessThan(shown - 2000 + 10)

  await whileAway(link, () => gateway.publish("kept.a", 21))
  await page.shows({ "kept.a": [19, 20, 21], "kept.b": [1] })
  expect(await page.run(() => series.get("kept.b") === before)).toBe(true)
})

test("the hooks drop what is deleted or gone from a new opening, and never flash empty", async ({
  start,
  expect,
}) => {
  const config = `channels: [{ match: "kept.[ab]", keep: 5, ttl: 1h }, { match: "kept.brief", keep: 5, ttl: 1s }, { match: "kept.*", keep: 5 }]`
  const { gateway, link, tab } = await start({ config })
  for (const name of ["a", "b", "stays"]) await gateway.publish(`kept.${name}`, 1)
  const page = await reactTab(tab, expect, { via: link })
  const shows = (names, value) => {
    const channels = names.map((name) => `kept.${name}`)
    return page.shows([channels, channels, value])
  }
  await page.run(showValues)
  await shows(["a", "b", "stays"], 1)
  await page.run(() => seen.commits.splice(0))
  await gateway.publish("kept.brief", 1)
  await remove(gateway, "kept.b")
  await shows(["a", "brief", "stays"], 1)

  await whileAway(link, async () => {
    await remove(gateway, "kept.a")
    await expect.poll(() => readHistory(gateway, "channel=kept.brief")).toEqual([])
  })
  await shows(["stays"], "none")
  await gateway.publish("kept.a", 2)
  await shows(["a", "stays"], 2)
  await remove(gateway, "kept.a")
  await shows(["stays"], "none")
  const lacking = (commit) =>
    JSON.parse(commit)
      .slice(0, 2)
      .some((names) => !names.includes("kept.stays"))
  expect((await page.seen("commits")).filter(lacking)).toEqual([])
})

test("a value that comes live during the opening is not dropped", async ({ start, expect }) => {
  const { gateway, link, tab } = await start({ config: 'channels: [{ match: "kept.big.*", keep: 1 }]' })
  const data = "x".repeat(100_000)
  for (const index of range(1, 8)) await gateway.publish(`kept.big.${index}`, data)
  const page = await reactTab(tab, expect, { via: link })
  link.throttle(200_000)
  await page.run(() => {
    window.useView = function useView() {
      const values = usePattern("kept.*", { latest: true, onSynced: () => note("synced")() })
      return [values.size, values.get("kept.live")]
    }
    render({})
  })
  await expect.poll(() => gateway.publish("kept.live", "here")).toEqual({ receivers: 1 })
  expect(await page.seen("synced")).toEqual([])
  link.throttle(Infinity)
  await page.poll("synced").toEqual([true])
  await page.shows([9, "here"])
})

test("useChannel opens with history or since, and repeats nothing after a hidden Activity", async ({
  start,
  expect,
}) => {
  const { gateway, tab } = await start()
  await publishRange(gateway, "kept.1", 1, 3)
  await publishRange(gateway, "kept.2", 1, 3)
  const [{ cursor }] = await readHistory(gateway, "channel=kept.2&last=2")
  const page = await reactTab(tab, expect)
  await page.run((since) => {
    window.useView = function useView() {
      const resumed = useChannel("kept.2", { since: window.stored ?? since })
      window.stored = resumed.at(-1)?.cursor
      return [useChannel("kept.1", { history: 10 }), resumed].map((messages) =>
        messages.map(({ data }) => data),
      )
    }
    render({})
  }, cursor)
  await page.shows([[1, 2, 3], [3]])
  await page.run(() => render({ mode: "hidden" }))
  await expect.poll(async () => (await gateway.api("GET", "/api/channels")).items).toEqual([])
  await gateway.publish("kept.1", 4)
  await page.run(() => render({}))
  await page.shows([[1, 2, 3, 4], [3]])
  await remove(gateway, "kept.1")
  await page.shows([[], [3]])
})

test("useSeries repeats no point of a plain PUBLISH", async ({ start, expect, onTestFinished }) => {
  const redis = await startRedis()
  onTestFinished(redis.stop)
  const { gateway, link, tab } = await start({ flags: redis.flags })
  async function publish(number) {
    await redis.cli("publish", "test:kept.a", `${number}`)
    await expect.poll(() => readHistory(gateway, "channel=kept.a&last=10")).toHaveLength(number)
  }
  await publish(1)
  const page = await reactTab(tab, expect, { via: link })
  await page.run(showSeries, {})
  await page.shows({ "kept.a": [1] })
  await publish(2)
  await page.shows({ "kept.a": [1, 2] })
  await whileAway(link, () => publish(3))
  await page.shows({ "kept.a": [1, 2, 3] })
})

test("with a gateway that knows neither history nor synced, the hooks show live values and drop none", async ({
  start,
  expect,
}) => {
  const { gateway, link, tab } = await start()
  await gateway.publish("kept.a", 1)
  const page = await reactTab(tab, expect, { via: link })
  await page.run(() => {
    // Such a gateway ignores the fields, which is the same as not getting them, and gives no `age`.
    const { parse, stringify } = JSON
    JSON.parse = (text) => parse(text, (key, each) => (key === "age" ? undefined : each))
    JSON.stringify = (value) =>
      stringify(value, (key, each) => (["history", "synced"].includes(key) ? undefined : each))
  })
  await page.run(showValues)
  await page.shows([["kept.a"], ["kept.a"], 1])
  await whileAway(link, () => remove(gateway, "kept.a"))
  await page.poll("gaps").toEqual([true])
  await gateway.publish("kept.b", 1)
  await page.shows([["kept.a", "kept.b"], ["kept.a", "kept.b"], 1])
  expect([await page.seen("synced"), await page.seen("errors")]).toEqual([[], []])
})
