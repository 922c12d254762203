import { expect, test } from "vitest"
import { changes } from "../console/data/changes.ts"
import { NO_CLUSTER, observe, observeOutage } from "../console/data/cluster.ts"
import { FEED_LINES, Feed } from "../console/data/feed.ts"
import { BUFFER, MEMORY, warnings, writeSettings } from "../console/data/limits.ts"
import { CHART_SECONDS, record } from "../console/data/samples.ts"
import { withSources } from "../console/data/source.ts"
import { formatBytes, formatDuration, formatFigure } from "../console/format.ts"

const MB = 2 ** 20

/** A node at the second `now`, which has taken `rate` messages in each since it started. */
const node = (id, now, { started = 0, rate = 100, ...rest } = {}) => ({
  id,
  state: "ready",
  startedAt: new Date(1000 * started).toISOString(),
  now: new Date(1000 * now).toISOString(),
  uptimeSeconds: now - started,
  messagesIn: rate * (now - started),
  messagesOut: 3 * rate * (now - started),
  sessions: 1,
  clientMemory: rate,
  ...rest,
})
const silent = (id) => ({ id, error: "the node does not answer" })
const answer = (...items) => {
  const unanswered = items.filter((item) => item.error).map(({ id }) => id)
  return { items, ...(unanswered.length > 0 && { partial: true, unanswered }) }
}

/** Gives what the console makes of each answer. Undefined stands for a poll that failed. */
function replay(...answers) {
  let cluster = NO_CLUSTER
  return answers.map((answer) => {
    const before = cluster
    cluster = answer ? observe(before, answer, 0) : observeOutage(before, "down")
    return { ...record([], 0, cluster)[0], cluster, said: changes(before, cluster).map(({ text }) => text) }
  })
}

test("rates stay right while nodes join, fall silent, restart and leave", () => {
  const b = (now) => node("b", now, { rate: 10 })
  const c = (now) => node("c", now, { started: 1007, rate: 1 })
  const polls = [
    [answer(node("a", 1000)), "–"],
    [answer(node("a", 1002)), "100"],
    [answer(node("a", 1003), b(1003)), "≥ 100"],
    [answer(node("a", 1004), b(1004)), "110"],
    [answer(node("a", 1005), silent("b")), "≥ 100"],
    [answer(node("a", 1006), b(1006)), "≥ 100"],
    [answer(node("a", 1008), c(1008)), "≥ 100"],
    [answer(node("a", 1009), c(1009)), "101"],
    [{ ...answer(c(1010)), partial: true }, "≥ 1"],
    [answer(c(1011)), "1"],
    [undefined, "–"],
    [answer(c(1020)), "–"],
    [answer(c(1021)), "1"],
  ]
  const seen = replay(...polls.map(([poll]) => poll))
  expect(seen.map(({ messagesIn }) => formatFigure(messagesIn))).toEqual(polls.map(([, rate]) => rate))
  expect(seen[3]).toMatchObject({
    messagesOut: { value: 330 },
    sessions: { value: 2 },
    clientMemory: { value: 100 },
  })
})

test("tells of a restart, a drain, a reload and a change of nodes, and of nothing else", () => {
  const said = (...answers) => replay(...answers).flatMap((poll) => poll.said)
  const [a, b] = [node("a", 10), node("b", 10)]
  const words = (pattern) => expect.stringMatching(pattern)

  expect(
    said(answer(a, b), undefined, answer(a, silent("b")), { ...answer(a), partial: true }, answer(a, b)),
  ).toEqual([])
  expect(said(answer(a), undefined, answer(node("c", 12, { started: 11 })))).toEqual([
    words(/^The gateway restarted/),
  ])
  expect(said(answer(a), answer(b))).toEqual([words(/^Node a has stopped or lost contact/), words(/joined/)])
  expect(said(answer({ ...a, limitsEdited: true }), answer(a))).toEqual([words(/edited limits are gone/)])
  const draining = answer(a, { ...b, state: "draining" })
  expect(said(answer(a, b), draining, draining)).toEqual([words(/^Node b began to drain/)])
})

test("samples are bounded, and stay in order when the clock is set back", () => {
  let samples = []
  for (let second = 0; second < 1000; second++) samples = record(samples, second, NO_CLUSTER)
  expect(samples).toHaveLength(CHART_SECONDS + 1)
  expect(
    record(samples, 900, NO_CLUSTER)
      .slice(-2)
      .map(({ time }) => time),
  ).toEqual([899, 900])
})

test("any payload's text comes through as it was written", () => {
  let seed = 1
  const pick = (choices) => {
    seed = (seed * 48_271) % 2_147_483_647
    return choices[seed % choices.length]
  }
  const space = () => pick(["", "", " ", "\n"])
  const string = () =>
    pick(['"data"', '"state"', '"\\\\"', '"\\"data\\":"', '"}],"', '"{["', '"\\u0022é"', '""'])
  const several = (one) => Array.from({ length: pick([0, 1, 2, 3]) }, one).join()
  const scalars = [string, () => pick(["9007199254740993", "1.0", "-0", "1E400", "null", "true"])]
  const value = (depth) => {
    const array = () => `[${several(() => value(depth + 1))}]`
    const object = () => `{${several(() => `${string()}${space()}:${value(depth + 1)}`)}}`
    return space() + pick(depth < 4 ? [...scalars, array, object] : scalars)() + space()
  }

  for (let round = 0; round < 5000; round++) {
    const [channel, data, state] = [string(), value(0), value(0)]
    const items = `[{"channel":${channel},"data":${data}},{"state":${state},"key":"data"},{"type":"ok"}]`
    const expected = [
      { channel: JSON.parse(channel), source: data },
      { source: state, key: "data" },
      { type: "ok" },
    ]
    expect(JSON.parse(withSources(items, 2))).toEqual(expected)
    expect(JSON.parse(withSources(`{"items":${items},"state":1}`, 3))).toEqual({ items: expected, state: 1 })
  }
})

test.each([
  [{ [BUFFER]: "32mb 8mb 60", [MEMORY]: "1G" }, []],
  [{ [BUFFER]: "0 8mb 60" }, []],
  [{ [BUFFER]: "lots of it", [MEMORY]: "1tb" }, []],
  [{ [BUFFER]: "32 8 60" }, ["hard limit is only 32 B", "soft limit is only 8 B"]],
  [{ [BUFFER]: "PUBSUB 8MB  32m 60" }, ["never act"]],
  [{ [BUFFER]: "0 0 0", [MEMORY]: "0" }, ["both limits off", "no memory limit"]],
  [{ [MEMORY]: "512" }, ["only 512 B", "closed at once"]],
  [{ [MEMORY]: "10mb" }, ["hold 20 MB now"]],
])("the limits %j raise the warnings %j", (edits, expected) =>
  expect(warnings(edits, 20 * MB)).toEqual(expected.map((words) => expect.stringContaining(words))),
)

test("limits are written as the settings write them", () =>
  expect(writeSettings({ hard: 1024 * MB, soft: 1_000_001, softSeconds: 5, maxmemory: 0 })).toEqual({
    [BUFFER]: "1gb 1000001 5",
    [MEMORY]: "0",
  }))

test("the feed holds exactly the newest messages, however they fall between draws", () => {
  const feed = new Feed()
  const sent = []
  for (const burst of [0, 1, 98, 1, 1, 100, 101, 199, 200, 201, 3, 1234]) {
    for (let left = burst; left > 0; left--)
      feed.add({ channel: "a", data: sent.push(String(sent.length)) - 1 })
    expect(feed.lines().map((line) => line.message.source)).toEqual(sent.slice(-FEED_LINES).reverse())
    expect(feed.received).toBe(sent.length)
  }
})

test.each([
  [0, "0 B"],
  [1023, "1,023 B"],
  [1024, "1 KB"],
  [1536, "1.5 KB"],
  [32 * 2 ** 20, "32 MB"],
  [2 ** 50, "1,024 TB"],
])("%d bytes read as %s", (bytes, text) => expect(formatBytes(bytes)).toBe(text))

test.each([
  [-3, "0 s"],
  [59.9, "59 s"],
  [60, "1 min"],
  [3600, "1 h"],
  [200_000, "2 d"],
])("%d seconds read as %s", (seconds, text) => expect(formatDuration(seconds)).toBe(text))
