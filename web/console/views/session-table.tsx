import { useRef, useState } from "preact/hooks"
import { ApiError, useApi } from "../data/api.ts"
import type { Limits, Session } from "../data/types.ts"
import { formatAge, formatCount } from "../format.ts"
import { Backlog, backlogScale } from "../parts/backlog.tsx"
import { Dialog } from "../parts/dialog.tsx"
import { User } from "../parts/panel.tsx"

const TRANSPORTS = { websocket: "WebSocket", http: "HTTP", sse: "SSE", redis: "Redis" }

interface SessionTableProps {
  sessions: Session[]
  limits: Limits
  detailed?: boolean
}

export function SessionTable({ sessions, limits, detailed }: SessionTableProps) {
  const [closing, setClosing] = useState<Session>()
  const { body, rows } = useSteadyRows(sessions)
  const scale = backlogScale(limits, rows)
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
        <tbody ref={body}>
          {rows.map((session) => (
            <tr key={session.id}>
              <td>
                <User name={session.user} />
                <p class="note">
                  {session.address} · {TRANSPORTS[session.transport]}
                </p>
              </td>
              {detailed && <td class="extra id mono">{session.id}</td>}
              <td class="extra number">{formatCount(session.subscriptions)}</td>
              <td class="extra number">{formatAge(session.connectedAt)}</td>
              <td class="queued">
                <Backlog session={session} limits={limits} scale={scale} />
              </td>
              <td class="act">
                <button
                  type="button"
                  aria-label={`Close the session of ${session.user || "an anonymous user"}`}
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

/** Keeps rows in their places while the keyboard is among them: moving a row would take its focus away. */
function useSteadyRows(sessions: Session[]) {
  const body = useRef<HTMLTableSectionElement>(null)
  const places = useRef(new Map<string, number>())
  const placeOf = ({ id }: Session) => places.current.get(id) ?? places.current.size
  const held = body.current?.querySelector(":focus-visible")
  const rows = held ? sessions.toSorted((a, b) => placeOf(a) - placeOf(b)) : sessions
  places.current = new Map(rows.map(({ id }, place) => [id, place]))
  return { body, rows }
}

/** Asks first, and names the session, since rows can change places under the pointer. */
function CloseSession({ session, onClose }: { session: Session; onClose: () => void }) {
  const api = useApi()

  async function close() {
    await api.request("DELETE", `sessions/${encodeURIComponent(session.id)}`).catch((error) => {
      const alreadyGone = error instanceof ApiError && error.status === 404
      if (!alreadyGone) throw error
    })
  }

  return (
    <Dialog title="Close this session?" confirm="Close session" danger onConfirm={close} onClose={onClose}>
      <dl>
        <dt>User</dt>
        <dd>
          <User name={session.user} />
        </dd>
        <dt>Address</dt>
        <dd class="mono">{session.address}</dd>
        <dt>Session</dt>
        <dd class="mono">{session.id}</dd>
      </dl>
      <p class="muted">
        Its queued messages are discarded. The Sluice client does not reconnect by itself, but the user's
        token stays valid.
      </p>
    </Dialog>
  )
}
