import { type Member, useCluster } from "../data/cluster.ts"
import { linkTo } from "../data/route.ts"
import { formatBytes, formatCount, formatDuration } from "../format.ts"
import { NodeName } from "../parts/names.tsx"
import { Panel } from "../parts/panel.tsx"
import { stateOf } from "./health.tsx"
import { EditLimits } from "./limits.tsx"

/** Each gives undefined for what the latest poll did not tell. */
const COLUMNS: Record<string, (member: Member) => string | undefined> = {
  Version: ({ known }) => known?.version,
  Up: ({ stats }) => stats && formatDuration(stats.uptimeSeconds),
  Sessions: ({ stats }) => stats && formatCount(stats.sessions),
  "In/s": ({ rates }) => rates && formatCount(rates.messagesIn),
  "Out/s": ({ rates }) => rates && formatCount(rates.messagesOut),
  Memory: ({ stats }) =>
    stats &&
    formatBytes(stats.clientMemory) +
      (stats.limits.maxmemory ? ` of ${formatBytes(stats.limits.maxmemory)}` : ""),
}

export function NodeTable() {
  return (
    <Panel title="Nodes" actions={<EditLimits />}>
      <table class="nodes">
        <thead>
          <tr>
            <th>Node</th>
            <th>State</th>
            {Object.keys(COLUMNS).map((title) => (
              <th key={title} class="number">
                {title}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {useCluster().members.map((member) => (
            <tr key={member.id}>
              <td>
                <a href={linkTo("sessions", { node: member.id })}>
                  <NodeName id={member.id} />
                </a>{" "}
                {member.stats?.limitsEdited && <span class="badge warn">limits edited</span>}
              </td>
              <td>
                <span class={`state ${stateOf(member).level}`} title={member.silence}>
                  {stateOf(member).words}
                </span>
              </td>
              {Object.entries(COLUMNS).map(([title, cell]) => (
                <td key={title} class="number" data-title={title}>
                  {cell(member) ?? "–"}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </Panel>
  )
}
