import { common, findMember, useCluster } from "../data/cluster.ts"
import type { Limits, Session } from "../data/types.ts"
import { formatBytes } from "../format.ts"

/** The share of the hard limit from which a backlog is drawn as urgent. */
const NEAR_HARD = 0.8

const UNKNOWN: Limits = { hard: 0, soft: 0, softSeconds: 0, maxmemory: 0 }

function judge({ queuedBytes, overSoftSeconds }: Session, { hard, soft, softSeconds }: Limits) {
  const overSoft = soft > 0 && queuedBytes >= soft
  const clock = overSoft ? `over soft for ${Math.floor(overSoftSeconds)} of ${softSeconds} s` : ""
  if (hard > 0 && queuedBytes >= NEAR_HARD * hard)
    return { level: "bad", words: clock || "near the hard limit" }
  if (overSoft) return { level: "warn", words: clock }
  return { level: "fine", words: queuedBytes === 0 ? "keeping up" : "" }
}

/** A session's queued bytes as a bar, with a mark at each limit of its node. `largest` fills a bar that has no hard limit. */
export function Backlog({ session, largest }: { session: Session; largest: number }) {
  const limits = findMember(useCluster(), session.node)?.known?.limits ?? UNKNOWN
  const scale = limits.hard ? Math.max(limits.hard, limits.soft) : Math.max(1, 2 * limits.soft, largest)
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

/** Names the marks on the bars. */
export function LimitLegend() {
  const all = useCluster().members.flatMap(({ known }) => known?.limits ?? [])
  const shared = (words: (limits: Limits) => string) => common(all.map(words)) ?? "differs between nodes"
  return (
    <>
      <span class="legend soft">
        Soft limit{" "}
        {shared(({ soft, softSeconds }) => (soft ? `${formatBytes(soft)} for ${softSeconds} s` : "off"))}
      </span>
      <span class="legend hard">Hard limit {shared(({ hard }) => (hard ? formatBytes(hard) : "off"))}</span>
    </>
  )
}
