import { useState } from "preact/hooks"
import { isNotFound } from "../data/api.ts"
import { usePoll } from "../data/poll.ts"
import { linkTo } from "../data/route.ts"
import type { SessionDetail } from "../data/types.ts"
import { TRANSPORTS } from "../format.ts"
import { Backlog } from "../parts/backlog.tsx"
import { PollProblem } from "../parts/listing.tsx"
import { NodeName, User } from "../parts/names.tsx"
import { Panel, Problem } from "../parts/panel.tsx"
import { Relative } from "../parts/time.tsx"
import { CloseSession } from "./close-session.tsx"
import { Refusals } from "./refusals.tsx"
import { Subscriptions } from "./subscriptions.tsx"

/** One session, on whichever node. Once it has ended, its last state stays on show. */
export function OneSession({ id }: { id: string }) {
  const { answer: session, error } = usePoll<SessionDetail>(`sessions/${encodeURIComponent(id)}`)
  const [closing, setClosing] = useState(false)
  const ended = isNotFound(error)
  const stale = error ? "stale" : ""

  return (
    <>
      <Panel
        title="Session"
        heading={
          session && (
            <>
              Session of <User name={session.user} anonymous={session.anonymous} />
            </>
          )
        }
        note={<span class="mono name">{id}</span>}
        actions={
          session && (
            <>
              {session.user && (
                <a href={linkTo("sessions", { user: session.user })}>All sessions of this user</a>
              )}
              {!ended && (
                <button type="button" onClick={() => setClosing(true)}>
                  Close
                </button>
              )}
            </>
          )
        }
      >
        {ended ? (
          <Problem
            level="warn"
            text={`No node has this session. ${session ? "It is shown as it was last seen." : "It may have ended."}`}
          />
        ) : (
          <PollProblem error={error} old={!!session} />
        )}
        {session && <Facts session={session} class={stale} />}
        {session && closing && <CloseSession session={session} onClose={() => setClosing(false)} />}
      </Panel>
      {session && (
        <div class={`halves ${stale}`}>
          <Subscriptions session={session} />
          <Refusals session={session} />
        </div>
      )}
    </>
  )
}

function Facts({ session, class: style }: { session: SessionDetail; class: string }) {
  const { node, expiresAt } = session
  const facts = {
    Node: <NodeName id={node} />,
    Address: session.address,
    Transport: TRANSPORTS[session.transport],
    Connected: <Relative time={session.connectedAt} node={node} />,
    "Token expires": expiresAt ? (
      <Relative time={expiresAt} node={node} ahead />
    ) : session.anonymous ? (
      "No token"
    ) : (
      "Never"
    ),
    Queued: <Backlog session={session} largest={session.queuedBytes} />,
  }
  return (
    <dl class={`facts ${style}`}>
      {Object.entries(facts).map(([name, fact]) => (
        <div key={name}>
          <dt>{name}</dt>
          <dd>{fact}</dd>
        </div>
      ))}
    </dl>
  )
}
