import type { Limits, Session } from "../data/types.ts"
import { formatBytes } from "../format.ts"

/** The share of the hard limit from which a backlog is drawn as urgent. */
const NEAR_HARD = 0.8

/** The bytes that a full bar stands for: the highest limit, or with none the largest backlog. */
export function backlogScale({ hard, soft }: Limits, sessions: Session[]): number {
  if (hard) return Math.max(hard, soft)
  return Math.max(1, 2 * soft, ...sessions.map((session) => session.queuedBytes))
}

function judge({ queuedBytes, overSoftSeconds }: Session, { hard, soft, softSeconds }: Limits) {
  const overSoft = soft > 0 && queuedBytes >= soft
  const clock = overSoft ? `over soft for ${Math.floor(overSoftSeconds)} of ${softSeconds} s` : ""
  if (hard > 0 && queuedBytes >= NEAR_HARD * hard)
    return { level: "bad", words: clock || "near the hard limit" }
  if (overSoft) return { level: "warn", words: clock }
  return { level: "fine", words: queuedBytes === 0 ? "keeping up" : "" }
}

/** A session's queued bytes as a bar, with a mark at each limit that is on. */
export function Backlog({ session, limits, scale }: { session: Session; limits: Limits; scale: number }) {
  const share = (bytes: number) => `${Math.min(100, (100 * bytes) / scale)}%`
  const { level, words } = judge(session, limits)
  return (
    <div class={`backlog ${level}`}>
      <p>
        <b>{formatBytes(session.queuedBytes)}</b> <span>{words}</span>
      </p>
      <div class="bar" aria-hidden="true">
        <span class="fill" style={{ width: share(session.queuedBytes) }} />
        {limits.soft > 0 && <span class="mark soft" style={{ left: share(limits.soft) }} />}
        {limits.hard > 0 && <span class="mark hard" style={{ left: share(limits.hard) }} />}
      </div>
    </div>
  )
}
