import type { Message } from "../index.js"
import type { Collection } from "./collect.js"

export interface Point<Data = unknown> {
  /** When it was published, in the milliseconds of this device's `Date.now()`. It is late by the link's delay. */
  readonly time: number
  readonly data: Data
}

const lastOf = <Item>(items: Item[], limit: number) => items.slice(Math.max(0, items.length - limit))

function keepOnly(channels: Set<string>, values: Map<string, unknown>) {
  for (const channel of values.keys()) if (!channels.has(channel)) values.delete(channel)
}

/** One channel's last messages. */
export function createMessages<Data>(limit: number): Collection<Data, Message<Data>[]> {
  let messages: Message<Data>[] = []
  const read = () => lastOf(messages, limit)
  return {
    add(message) {
      if (message.deleted) messages = []
      // Trimmed here too, since a hidden tab has no frames.
      else if (messages.push(message) > 2 * limit) messages = read()
    },
    read,
  }
}

/** Each channel's newest data. */
export function createValues<Data>(): Collection<Data, Map<string, Data>> {
  const values = new Map<string, Data>()
  return {
    add: ({ channel, data, deleted }) => (deleted ? values.delete(channel) : values.set(channel, data)),
    sync: (channels) => keepOnly(channels, values),
    read: () => new Map(values),
  }
}

interface Series<Data> {
  points: Point<Data>[]
  /** What `read` last gave, until it changes. */
  shown?: Point<Data>[] | undefined
  /** Its last point had no cursor. */
  unplaced?: boolean
}

/** Each channel's last points. Only the series that have changed are copied for a frame. */
export function createSeries<Data>(limit: number): Collection<Data, Map<string, Point<Data>[]>> {
  const all = new Map<string, Series<Data>>()
  /** The series that the opening under way has added to. */
  const opened = new Set<string>()
  return {
    add({ channel, data, cursor, age, deleted }) {
      if (deleted) return all.delete(channel)
      const series = all.get(channel) ?? { points: [] }
      all.set(channel, series)
      if (age !== undefined) {
        // Without a cursor, as from a plain PUBLISH to Redis, the client cannot leave out what is here already.
        if (series.unplaced && !opened.has(channel)) series.points = []
        opened.add(channel)
      }
      // The link's delay varies, and a chart must not run backwards.
      const time = Math.max(Date.now() - (age ?? 0), series.points.at(-1)?.time ?? 0)
      if (series.points.push({ time, data }) > 2 * limit) series.points = lastOf(series.points, limit)
      series.shown = undefined
      series.unplaced = !cursor
    },
    sync(channels) {
      opened.clear()
      keepOnly(channels, all)
    },
    read() {
      const shown = new Map<string, Point<Data>[]>()
      for (const [channel, series] of all) {
        series.shown ??= lastOf(series.points, limit)
        shown.set(channel, series.shown)
      }
      return shown
    },
  }
}
