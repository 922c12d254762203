import { expect, test } from "vitest"
import { FEED_LINES, Feed } from "../console/data/feed.ts"
import { HISTORY_SECONDS, record } from "../console/data/history.ts"
import { formatBytes, formatDuration } from "../console/format.ts"

const stats = (uptimeSeconds, messagesIn) => ({
  uptimeSeconds,
  messagesIn,
  messagesOut: 3 * messagesIn,
  sessions: 1,
  queuedBytes: 0,
})
const replay = (polls) => polls.reduce((past, poll, time) => record(past, time, poll), { samples: [] })

test("rates go by the gateway's clock, and break at a failure or a restart", () => {
  const polls = [
    stats(10, 100),
    stats(12, 300),
    undefined,
    stats(15, 900),
    stats(16, 901),
    stats(1, 5000),
    stats(2, 0),
  ]
  const { samples } = replay(polls)
  const unknown = undefined
  expect(samples.map((sample) => sample.messagesIn)).toEqual([
    unknown,
    100,
    unknown,
    unknown,
    1,
    unknown,
    unknown,
  ])
  expect(samples[1].messagesOut).toBe(300)
  expect(samples[2]).toEqual({ time: 2 })
})

test("history is bounded, and stays in order when the clock is set back", () => {
  const history = replay(Array.from({ length: 1000 }, (_, second) => stats(second, second)))
  expect(history.samples).toHaveLength(HISTORY_SECONDS + 1)
  const { samples } = record(history, 900, stats(1000, 1000))
  expect(samples.slice(-2).map(({ time }) => time)).toEqual([899, 900])
})

test("the feed holds exactly the newest messages, however they fall between draws", () => {
  const feed = new Feed()
  const sent = []
  for (const burst of [0, 1, 98, 1, 1, 100, 101, 199, 200, 201, 3, 1234]) {
    for (let left = burst; left > 0; left--)
      feed.add({ channel: "a", data: sent.push(String(sent.length)) - 1 })
    expect(feed.lines().map((line) => line.message.text)).toEqual(sent.slice(-FEED_LINES).reverse())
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
