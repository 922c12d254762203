import { usePages } from "../data/poll.ts"
import type { Session, Stats } from "../data/types.ts"
import { plural } from "../format.ts"
import { Pager } from "../parts/pager.tsx"
import { Empty, Panel, Problem } from "../parts/panel.tsx"
import { EditLimits, LimitLegend } from "./limits.tsx"
import { SessionTable } from "./session-table.tsx"

export function FurthestBehind({ stats }: { stats: Stats }) {
  const { items, error } = usePages<Session>("sessions", { limit: "7" })
  return (
    <Panel title="Furthest behind" note={<LimitLegend limits={stats.limits} />} actions={<EditLimits />}>
      <Problem text={error} />
      {items?.length === 0 && <NoSessions dev={stats.dev} />}
      <SessionTable sessions={items ?? []} limits={stats.limits} />
    </Panel>
  )
}

export function AllSessions({ stats }: { stats: Stats }) {
  const pages = usePages<Session>("sessions", { limit: "100" })
  const ended = <Empty title="No sessions on this page">The list has become shorter.</Empty>
  return (
    <Panel
      title={`${plural(stats.sessions, "session")}, furthest behind first`}
      note={<LimitLegend limits={stats.limits} />}
      actions={
        <>
          <Pager pages={pages} />
          <EditLimits />
        </>
      }
    >
      <Problem text={pages.error} />
      {pages.items?.length === 0 && (pages.previous ? ended : <NoSessions dev={stats.dev} />)}
      <SessionTable sessions={pages.items ?? []} limits={stats.limits} detailed />
    </Panel>
  )
}

function NoSessions({ dev }: { dev: boolean }) {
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
