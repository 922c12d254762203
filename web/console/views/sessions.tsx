import { query } from "../data/api.ts"
import { figure, useCluster } from "../data/cluster.ts"
import { usePages } from "../data/poll.ts"
import { goTo, linkTo, type Params } from "../data/route.ts"
import type { Session } from "../data/types.ts"
import { formatFigure } from "../format.ts"
import { LimitLegend } from "../parts/backlog.tsx"
import { Field } from "../parts/field.tsx"
import { Form } from "../parts/form.tsx"
import { Listing } from "../parts/listing.tsx"
import { Name, NodeName } from "../parts/names.tsx"
import { Pager } from "../parts/pager.tsx"
import { Empty, Panel, Problem } from "../parts/panel.tsx"
import { SessionTable } from "./session-table.tsx"
import { Why } from "./why.tsx"

export function FurthestBehind() {
  const pages = usePages<Session>("sessions", { node: "all", limit: "7" })
  return (
    <Panel
      title="Furthest behind"
      note={<LimitLegend />}
      actions={<a href={linkTo("sessions")}>Find a user</a>}
    >
      <Listing pages={pages} empty={<NobodyConnected />}>
        <SessionTable sessions={pages.page?.items} />
      </Listing>
    </Panel>
  )
}

/** Everyone's sessions, or those of one user or of one node. */
export function AllSessions({ user, channel, node }: Params<"sessions">) {
  const pages = usePages<Session>("sessions", {
    limit: "100",
    ...(user ? { user } : { node: node || "all" }),
  })
  const total = figure(useCluster(), ({ stats }) => stats?.sessions)

  let heading = <>All sessions{total && `: ${formatFigure(total)}`}</>
  let empty = <NobodyConnected />
  if (user) {
    heading = (
      <>
        Sessions of <Name text={user} class="" />
      </>
    )
    empty = (
      <Empty title="Not connected">
        No node has a session of this user. The name must be the whole <code>sub</code> of their token, in its
        letter case.
      </Empty>
    )
  } else if (node) {
    heading = (
      <>
        Sessions on <NodeName id={node} />
      </>
    )
    empty = <Empty title="No sessions">Nobody is connected to this node.</Empty>
  }

  return (
    <>
      <Panel title="Find a user" note="Add a channel to learn whether they get its messages, and why not">
        <Form
          class="toolbar search"
          onSubmit={(field) => goTo("sessions", { user: field("user"), channel: field("channel") })}
        >
          <Field label="User" name="user" value={user} placeholder="alice" optional />
          <Field label="Channel (optional)" name="channel" value={channel} placeholder="room.1" optional />
          <button type="submit" class="primary">
            Search
          </button>
        </Form>
        <Problem
          level="warn"
          text={channel && !user && "A channel is only checked for a user: enter one too."}
        />
      </Panel>
      {user && channel && <Why key={query({ user, channel })} user={user} channel={channel} />}
      <Panel title="Sessions" heading={heading} note={<LimitLegend />} actions={<Pager pages={pages} />}>
        <Listing pages={pages} empty={empty}>
          <SessionTable sessions={pages.page?.items} detailed />
        </Listing>
      </Panel>
    </>
  )
}

function NobodyConnected() {
  const dev = useCluster().members.every(({ known }) => known?.dev)
  const demo = (name: string) => (
    <a href={`demos/${name}`} target="_blank" rel="noopener">
      {name} demo
    </a>
  )
  return (
    <Empty title="Nobody is connected">
      {dev ? (
        <>
          Open the {demo("chat")} or the {demo("dashboard")}, and watch its session appear.
        </>
      ) : (
        <>
          Sessions appear here as clients connect to <code>{new URL("ws", location.href).pathname}</code>.
        </>
      )}
    </Empty>
  )
}
