import type { Drop } from "../data/types.ts"
import { formatAge, formatBytes } from "../format.ts"
import { Empty, Panel, User } from "../parts/panel.tsx"

const REASONS: Record<Drop["limit"], { words: string; level: string }> = {
  hard: { words: "Reached the hard limit", level: "bad" },
  soft: { words: "Stayed over the soft limit", level: "warn" },
  maxmemory: { words: "Held most at the memory limit", level: "other" },
}

export function Drops({ drops }: { drops: Drop[] }) {
  return (
    <Panel title="Recent drops" note="Sessions closed for reading too slowly">
      {drops.length === 0 ? (
        <Empty title="No drops">When a limit closes a session, it is listed here with the reason.</Empty>
      ) : (
        // biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard must be able to scroll it
        <ol class="rows drops" tabIndex={0} aria-label="Drops, newest first">
          {drops.map(({ session, user, limit, time, queuedBytes }) => (
            <li key={session} title={`Session ${session}`}>
              <p>
                <User name={user} />
                <span class={`badge ${REASONS[limit].level}`}>{limit}</span>
                <time dateTime={time} title={time}>
                  {formatAge(time)} ago
                </time>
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
