import { useCluster } from "../data/cluster.ts"
import type { Drop } from "../data/types.ts"
import { formatBytes } from "../format.ts"
import { User } from "../parts/names.tsx"
import { Empty, Panel } from "../parts/panel.tsx"
import { Relative } from "../parts/time.tsx"

const SHOWN = 50

const REASONS: Record<Drop["limit"], { words: string; level: string }> = {
  hard: { words: "Reached the hard limit", level: "bad" },
  soft: { words: "Stayed over the soft limit", level: "warn" },
  maxmemory: { words: "Held most at the memory limit", level: "other" },
}

export function Drops() {
  const { members, partial } = useCluster()
  const drops = members
    .flatMap(({ id, known }) => known?.drops.map((drop) => ({ ...drop, node: id })) ?? [])
    .sort((a, b) => Date.parse(b.time) - Date.parse(a.time))
    .slice(0, SHOWN)
  const whole = !partial && members.every(({ stats }) => stats)

  return (
    <Panel title="Recent drops" note="Sessions closed for reading too slowly">
      {drops.length === 0 ? (
        <Empty title={whole ? "No drops" : "No drops known"}>
          When a limit closes a session, it is listed here until its node stops.
        </Empty>
      ) : (
        // biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard must be able to scroll it
        <ol class="rows entries drops" tabIndex={0} aria-label="Drops, newest first">
          {drops.map(({ session, node, user, limit, time, queuedBytes }) => (
            <li key={session} title={`Session ${session}`}>
              <p>
                <User name={user} />
                <span class={`badge ${REASONS[limit].level}`}>{limit}</span>
                <Relative time={time} node={node} />
              </p>
              <p class="note">
                {REASONS[limit].words}, with {formatBytes(queuedBytes)} queued
              </p>
            </li>
          ))}
        </ol>
      )}
    </Panel>
  )
}
