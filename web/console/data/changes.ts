import { type Cluster, findMember, isAlone, type Member, nodeName } from "./cluster.ts"
import type { Notice } from "./notices.ts"

/** What has happened to the nodes between two polls, in words. */
export function changes(before: Cluster, now: Cluster): Notice[] {
  const left = before.members.filter(({ id }) => !findMember(now, id))
  const [gone] = left
  const [only] = now.members
  if (gone && only && isAlone(before) && isAlone(now) && startedSince(only, gone))
    return [about(gone, "The gateway restarted. Its sessions were closed, and any edited limits are gone.")]

  const notices = left.map((member) =>
    about(
      member,
      `Node ${nodeName(member)} has stopped or lost contact, and is no longer counted. If it restarts, any edited limits are gone.`,
    ),
  )
  for (const member of now.members) {
    const words = changeOf(member, before)
    if (words)
      notices.push(about(member, `${isAlone(now) ? "The gateway" : `Node ${nodeName(member)}`} ${words}`))
  }
  return notices
}

function changeOf({ id, stats }: Member, before: Cluster): string | undefined {
  const last = findMember(before, id)
  if (stats?.state === "draining" && last?.known?.state !== "draining")
    return "began to drain: it closes its sessions, and stops. Any edited limits go with it."
  // The first answer, or the first whole one, lists nodes that were there all along.
  if (!last && before.members.length > 0 && !before.partial)
    return stats && !stats.limitsEdited
      ? "joined, with the limits of its settings. Earlier edits do not apply to it."
      : "joined."
  if (last?.known?.limitsEdited && stats && !stats.limitsEdited)
    return "has the limits of its settings again. The edited limits are gone."
  return undefined
}

/** Otherwise it is another gateway behind the same address. */
const startedSince = ({ known }: Member, old: Member) =>
  !!known && !!old.known && Date.parse(known.startedAt) > Date.parse(old.known.now)

const about = ({ id }: Member, text: string): Notice => ({ subject: `node ${id}`, level: "warn", text })
