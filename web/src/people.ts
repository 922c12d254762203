import type { PresenceEntry } from "./protocol.js"
import type { Person } from "./types.js"

/** Entries that say "I am here" have the empty topic, as do those tracked with no key at all. */
export type Topic = "" | "typing"

/**
 * The tag stands for one client across its sessions. By it a client without a token, which is never told its
 * session, knows its own entries, and a session that the gateway has not yet found dead is not counted twice.
 */
export const entryKey = (topic: Topic, tag: string, serial: number) => `${topic}:${tag}:${serial}`

/** Groups one topic's entries by user. The order is by `id`, so that a change of state moves nobody. */
export function groupPeople(
  entries: PresenceEntry[],
  topic: Topic,
  ownUser: string | undefined,
  ownTag: string,
) {
  const people = new Map<string, Person>()
  const counted = new Set<string>()
  for (const { key = "", session, user, state } of entries) {
    const [entryTopic, tag = session] = key.split(":")
    if (entryTopic !== topic) continue
    const id = user ? `user:${user}` : `guest:${tag}`
    const tab = `${tag}:${id}`
    const sessions = (people.get(id)?.sessions ?? 0) + (counted.has(tab) ? 0 : 1)
    counted.add(tab)
    people.set(id, { id, user, self: user ? user === ownUser : tag === ownTag, state, sessions })
  }
  return [...people.values()].sort((a, b) => (a.id < b.id ? -1 : 1))
}
