import { useState } from "preact/hooks"
import { isAlone, useCluster } from "../data/cluster.ts"
import { linkTo } from "../data/route.ts"
import type { Session } from "../data/types.ts"
import { formatCount, TRANSPORTS } from "../format.ts"
import { useRowKeys, useSteadyOrder } from "../keyboard/rows.ts"
import { Backlog } from "../parts/backlog.tsx"
import { NodeName, User } from "../parts/names.tsx"
import { Relative } from "../parts/time.tsx"
import { CloseSession } from "./close-session.tsx"

export function SessionTable({
  sessions = [],
  detailed,
}: {
  sessions: Session[] | undefined
  detailed?: boolean
}) {
  const [closing, setClosing] = useState<Session>()
  const alone = isAlone(useCluster())
  const body = useRowKeys<HTMLTableSectionElement>()
  const rows = useSteadyOrder(sessions, body.ref.current)
  const largest = Math.max(...rows.map(({ queuedBytes }) => queuedBytes))
  return (
    <>
      <table class="sessions" hidden={rows.length === 0}>
        <thead>
          <tr>
            <th class="who">User</th>
            {detailed && <th class="extra id">Session</th>}
            <th class="extra number">Subscriptions</th>
            <th class="extra number">Connected</th>
            <th>Queued</th>
            <th class="act" aria-label="Actions" />
          </tr>
        </thead>
        <tbody {...body}>
          {rows.map((session) => (
            <tr key={session.id}>
              <td>
                <a href={linkTo("session", { id: session.id })}>
                  <User name={session.user} anonymous={session.anonymous} />
                </a>
                <p class="note">
                  {session.address} · {TRANSPORTS[session.transport]}
                </p>
              </td>
              {detailed && (
                <td class="extra id">
                  <p class="mono">{session.id}</p>
                  {!alone && (
                    <p class="note">
                      on <NodeName id={session.node} />
                    </p>
                  )}
                </td>
              )}
              <td class="extra number">{formatCount(session.subscriptions)}</td>
              <td class="extra number">
                <Relative time={session.connectedAt} node={session.node} />
              </td>
              <td class="queued">
                <Backlog session={session} largest={largest} />
              </td>
              <td class="act">
                <button
                  type="button"
                  aria-label={`Close the session of ${session.user || "a user without a name"}`}
                  onClick={() => setClosing(session)}
                >
                  Close
                </button>
              </td>
            </tr>
          ))}
        </tbody>
      </table>
      {closing && <CloseSession session={closing} onClose={() => setClosing(undefined)} />}
    </>
  )
}
