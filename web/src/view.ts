import { MAX_VIEW_USERS } from "./protocol.js"
import type { Person, PresenceView } from "./types.js"

/** The `presence` option that serves all of a channel's listeners. `true` is everyone. */
export function widestView(views: PresenceView[]): PresenceView | true | undefined {
  if (views.length === 0) return
  const users = [...new Set(views.flatMap((view) => view.users ?? []))].sort()
  const limit = Math.max(...views.map((view) => (view.users ? 0 : (view.limit ?? Infinity))))
  if (users.length === 0) return limit === Infinity || { limit }
  return limit > 0 || users.length > MAX_VIEW_USERS || { users }
}

/** The part of a shared list that one listener asked for. */
export const narrow = (people: Person[], { users, limit }: PresenceView) =>
  people.filter(({ user }) => users?.includes(user) ?? true).slice(0, limit)
