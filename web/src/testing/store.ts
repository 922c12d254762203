import type { Message } from "../types.js"
import { matches, toBytes } from "./glob.js"
import type { Rule } from "./types.js"

const DAY = 86_400_000

/** A message, and the session or client that must not get it. */
export interface Publication {
  message: Message
  skip?: string | undefined
}

interface Kept extends Publication {
  number: number
  time: number
}

interface Log {
  rule: Rule
  kept: Kept[]
  /** No message with a higher number is missing. */
  dropped: number
}

export type Store = ReturnType<typeof createStore>

/** The kept messages. One counter numbers those of all channels. */
export function createStore(rules: readonly Rule[]) {
  const epoch = Math.random()
  const logs = new Map<string, Log>()
  /** For each rule, the highest number in a channel that has expired whole. */
  const forgotten = new Map<Rule, number>()
  /** The number of each cursor that was given out, by cursor and channel. */
  const places = new Map<string, number>()
  /** As in the gateway, the first message is number 2. */
  let last = 1

  function drop(log: Log, count: number) {
    log.dropped = log.kept.splice(0, count).at(-1)?.number ?? log.dropped
  }

  function expire() {
    for (const [channel, log] of logs) {
      drop(log, log.kept.findLastIndex(({ time }) => Date.now() - time >= (log.rule.ttl || DAY)) + 1)
      if (log.kept.length > 0) continue
      logs.delete(channel)
      forgotten.set(log.rule, Math.max(log.dropped, forgotten.get(log.rule) ?? 0))
    }
  }

  /** It is `undefined` if no rule keeps the channel. */
  function logOf(channel: string): Log | undefined {
    expire()
    const rule = rules.find(({ match }) => matches(match, channel))
    if (rule?.keep) return logs.get(channel) ?? { rule, kept: [], dropped: forgotten.get(rule) ?? 0 }
  }

  /** The channel's present. Its epoch and number lie where the protocol says, for programs that compare them. */
  function cursorOf(channel: string) {
    const raw = new DataView(new ArrayBuffer(20))
    raw.setFloat64(0, epoch)
    raw.setBigUint64(8, BigInt(last))
    for (const character of channel) raw.setUint32(16, raw.getUint32(16) * 31 + character.charCodeAt(0))
    const base64 = btoa(String.fromCharCode(...new Uint8Array(raw.buffer)))
    const cursor = base64.replaceAll("+", "-").replaceAll("/", "_").replace("=", "")
    places.set(`${cursor} ${channel}`, last)
    return cursor
  }

  const aged = ({ message, time }: Kept): Message => ({ ...message, age: Math.max(0, Date.now() - time) })

  return {
    cursor: (channel: string) => logOf(channel) && cursorOf(channel),

    /** Gives the message as it is delivered: with a cursor, if it is kept. */
    add({ message, skip }: Publication): Message {
      const log = logOf(message.channel)
      if (!log) return message
      const kept = {
        number: ++last,
        time: Date.now(),
        skip,
        message: { ...message, cursor: cursorOf(message.channel) },
      }
      logs.set(message.channel, log)
      // A deletion stays as the only message, so that no replay passes over it.
      drop(log, log.kept.push(kept) - (message.deleted ? 1 : log.rule.keep))
      return kept.message
    },

    /** The last messages of each wanted channel, in the order of their names. */
    history(wants: (channel: string) => boolean, count: number) {
      expire()
      return [...logs]
        .filter(([channel]) => wants(channel))
        .sort(([a], [b]) => (toBytes(a) < toBytes(b) ? -1 : 1))
        .flatMap(([, { kept }]) => kept.slice(-count))
        .filter(({ message }) => !message.deleted)
        .map(aged)
    },

    /** What followed a cursor, or `undefined` if some of it may be missing. */
    since(channel: string, cursor: string, hears: (publication: Publication) => boolean) {
      const log = logOf(channel)
      const after = places.get(`${cursor} ${channel}`)
      if (!log || after === undefined || after < log.dropped) return
      return log.kept.filter((kept) => kept.number > after && hears(kept)).map(aged)
    },
  }
}
