import type { Message } from "../types.js"
import { createRateLimit, MESSAGE_BYTES, RATES } from "./limits.js"
import { createRoster, type Roster } from "./roster.js"
import { createStore, type Publication } from "./store.js"
import type { Rule } from "./types.js"

/** A session, as the others know it. */
export interface Subscriber {
  /** The user, or the session where it has none. */
  owner(): string
  patterns(): string[]
  /** Gives the number of its subscriptions that take the message. */
  deliver(publication: Publication): number
  close(): void
}

export type Hub = ReturnType<typeof createHub>

export const DELETION = { deleted: true, data: null } as const

/** Gives a function that makes each key's value when it is first asked for. */
function lazily<Value>(create: (key: string) => Value) {
  const values = new Map<string, Value>()
  return (key: string) => values.get(key) ?? (values.set(key, create(key)).get(key) as Value)
}

/** What all sessions share. */
export function createHub(rules: readonly Rule[]) {
  const store = createStore(rules)
  const subscribers = new Set<Subscriber>()
  const published: Message[] = []

  return {
    store,
    subscribers,
    published,
    rosterOf: lazily<Roster>(createRoster),
    byteLimitOf: lazily(() => createRateLimit("client-byte-limit", RATES.byteRate, MESSAGE_BYTES)),

    publish(publication: Publication) {
      published.push(publication.message)
      const delivered = { ...publication, message: store.add(publication) }
      let receivers = 0
      for (const subscriber of subscribers) receivers += subscriber.deliver(delivered)
      return { receivers }
    },

    close() {
      for (const subscriber of subscribers) subscriber.close()
    },
  }
}
