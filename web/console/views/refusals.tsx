import type { SessionDetail } from "../data/types.ts"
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
        {refusals.map(({ time, code, command, channel, pattern, message }) => (
          <li key={`${time} ${command} ${channel ?? pattern}`}>
            <p>
              <span class="badge bad">{code}</span>
              <span>
                {command} <Name text={channel ?? pattern ?? ""} />
              </span>
              <Relative time={time} node={node} />
            </p>
            <p class="note name">{message}</p>
          </li>
        ))}
      </ol>
    </Panel>
  )
}
