import type { Outcome } from "../data/action.ts"
import { isNotFound, useApi } from "../data/api.ts"
import type { Session } from "../data/types.ts"
import { Dialog } from "../parts/dialog.tsx"
import { User } from "../parts/names.tsx"

/** Asks first, and names the session, since rows can change places under the pointer. */
export function CloseSession({ session, onClose }: { session: Session; onClose: () => void }) {
  const api = useApi()
  const user = <User name={session.user} anonymous={session.anonymous} />

  async function run(): Promise<Outcome> {
    try {
      await api.request("DELETE", `sessions/${encodeURIComponent(session.id)}`)
      return { level: "good", text: <>The session of {user} was closed.</> }
    } catch (error) {
      if (!isNotFound(error)) throw error
      return {
        level: "warn",
        text: <>Nothing was closed: the session of {user} had already ended. They may have a new one.</>,
      }
    }
  }

  return (
    <Dialog
      title="Close this session?"
      confirm="Close session"
      danger
      action={{ doing: "Closing the session", run }}
      onClose={onClose}
    >
      <dl>
        <dt>User</dt>
        <dd>{user}</dd>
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
