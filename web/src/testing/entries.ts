import { SluiceError } from "../error.js"
import { createTimer } from "../timer.js"
import type { Hub } from "./hub.js"
import { MAX_ENTRIES, MAX_KEYS } from "./limits.js"

const tooMany = (limit: string) =>
  new SluiceError("too_many", `too many presence entries: a session may have ${limit}`)

/** One session's presence entries. */
export function createEntries(hub: Hub, session: string) {
  const held = new Map<string, { channel: string; key: string; expiry: ReturnType<typeof createTimer> }>()
  const placeOf = (channel: string, key: string) => JSON.stringify([channel, key])

  function checkRoom(channel: string) {
    if (held.size >= MAX_ENTRIES) throw tooMany(`${MAX_ENTRIES}`)
    const keys = [...held.values()].filter((entry) => entry.channel === channel).length
    if (keys >= MAX_KEYS) throw tooMany(`${MAX_KEYS} keys in one channel`)
  }

  function untrack(channel: string, key: string) {
    held.get(placeOf(channel, key))?.expiry.cancel()
    held.delete(placeOf(channel, key))
    hub.rosterOf(channel).remove(`${session}:${key}`)
  }

  return {
    untrack,

    track(channel: string, key: string, user: string | undefined, state: unknown, ttl?: number) {
      const old = held.get(placeOf(channel, key))
      if (!old) checkRoom(channel)
      old?.expiry.cancel()
      const expiry = createTimer()
      if (ttl) expiry.start(() => untrack(channel, key), ttl)
      held.set(placeOf(channel, key), { channel, key, expiry })
      const who = user ? { user } : { user: "", anonymous: true }
      hub.rosterOf(channel).set({ id: `${session}:${key}`, session, ...who, key, state })
    },

    untrackWhere(ends: (channel: string) => boolean) {
      for (const { channel, key } of held.values()) if (ends(channel)) untrack(channel, key)
    },
  }
}
