import { linkTo } from "../data/route.ts"
import type { SessionDetail } from "../data/types.ts"
import { formatCount, plural } from "../format.ts"
import { useRowKeys } from "../keyboard/rows.ts"
import { NameRow } from "../parts/name-row.tsx"
import { Empty, Panel } from "../parts/panel.tsx"

export function Subscriptions({ session }: { session: SessionDetail }) {
  const list = useRowKeys<HTMLUListElement>()
  const [subscribed, tracking] = [new Set(session.channels), new Set(session.tracking)]
  const channels = [...new Set([...subscribed, ...tracking])].sort()
  const listed = session.channels.length + session.patterns.length
  const note =
    listed < session.subscriptions
      ? `${formatCount(listed)} of ${formatCount(session.subscriptions)} are listed`
      : `${plural(subscribed.size, "channel")} and ${plural(session.patterns.length, "pattern")}`

  return (
    <Panel title="Subscriptions" note={note}>
      {channels.length + listed === 0 && (
        <Empty title="No subscriptions">
          It receives nothing. If it has asked, the refusals say why not.
        </Empty>
      )}
      <ul class="rows names" {...list}>
        {channels.map((name) => (
          <NameRow key={`channel ${name}`} name={name} href={linkTo("channel", { name })}>
            {tracking.has(name) && <span class="badge good">present</span>}
            {!subscribed.has(name) && <span class="badge warn">not subscribed</span>}
          </NameRow>
        ))}
        {session.patterns.map((name) => (
          <NameRow key={`pattern ${name}`} name={name} href={linkTo("channels", { follow: name })}>
            <span class="badge">pattern</span>
          </NameRow>
        ))}
      </ul>
    </Panel>
  )
}
