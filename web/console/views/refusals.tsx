import type { SessionDetail } from "../data/types.ts"
import { nameOf, plural } from "../format.ts"
import { Name } from "../parts/names.tsx"
import { Empty, Panel } from "../parts/panel.tsx"
import { Relative } from "../parts/time.tsx"

export function Refusals({ session: { refusals, node } }: { session: SessionDetail }) {
  return (
    <Panel title="Refusals" note="The latest commands that the gateway turned down, newest first">
      {refusals.length === 0 && (
        <Empty title="No refusals">A command that is refused is listed here, with the reason.</Empty>
      )}
      <ol class="rows entries">
        {refusals.map((refusal) => (
          <li key={`${refusal.code} ${refusal.command} ${nameOf(refusal)}`}>
            <p>
              <span class="badge bad">{refusal.code}</span>
              <span class="name">
                {refusal.command} <Name text={nameOf(refusal)} />
              </span>
              <Relative time={refusal.time} node={node} />
            </p>
            <p class="note name">
              {refusal.withdrawn && "Allowed at first, and then withdrawn: "}
              {refusal.message}
              {refusal.count > 1 && ` (${plural(refusal.count, "time")})`}
            </p>
          </li>
        ))}
      </ol>
    </Panel>
  )
}
