import type { PresenceEntry, SubscriptionEvent } from "../protocol.js"
import type { PresenceView } from "../types.js"

export type Roster = ReturnType<typeof createRoster>

const personOf = ({ user, session }: PresenceEntry) => (user ? `user:${user}` : `session:${session}`)

/** One channel's presence entries, and those who watch them. */
export function createRoster(channel: string) {
  /** The newest change is last. */
  const entries = new Map<string, PresenceEntry>()
  const watchers = new Set<() => void>()
  /** In the order of their arrival. */
  let people: string[] = []

  function changed() {
    const present = new Set([...entries.values()].map(personOf))
    people = [...new Set([...people, ...present])].filter((person) => present.has(person))
    for (const tell of watchers) tell()
  }

  function visibleIn({ limit, users }: PresenceView) {
    const followed = new Set(users?.map((user) => `user:${user}`) ?? people.slice(0, limit))
    return new Set([...entries.values()].filter((entry) => followed.has(personOf(entry))))
  }

  return {
    set(entry: PresenceEntry) {
      // The same state again only moves the expiry.
      if (JSON.stringify(entry) === JSON.stringify(entries.get(entry.id))) return
      entries.delete(entry.id)
      entries.set(entry.id, entry)
      changed()
    },

    remove(id: string) {
      if (entries.delete(id)) changed()
    },

    /** Sends the list, and then each change until the function that it gives is called. */
    watch(view: PresenceView, send: (event: SubscriptionEvent) => void) {
      // The gateway remembers who came first only while someone watches.
      if (watchers.size === 0) people = [...new Set([...entries.values()].map(personOf))]
      let shown = visibleIn(view)
      let total = people.length
      send({ type: "presence", channel, total, reset: true, set: [...shown] })

      function tell() {
        const visible = visibleIn(view)
        const ids = new Set([...visible].map(({ id }) => id))
        const set = [...visible].filter((entry) => !shown.has(entry))
        const gone = [...shown].map(({ id }) => id).filter((id) => !ids.has(id))
        if (set.length + gone.length === 0 && total === people.length) return
        shown = visible
        total = people.length
        send({ type: "presence", channel, total, set, gone })
      }
      watchers.add(tell)
      return () => void watchers.delete(tell)
    },
  }
}
