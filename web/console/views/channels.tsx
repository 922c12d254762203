import { usePages } from "../data/poll.ts"
import { goTo, linkTo, type Params } from "../data/route.ts"
import type { Subscribed } from "../data/types.ts"
import { formatFigure, nameOf } from "../format.ts"
import { useRowKeys } from "../keyboard/rows.ts"
import { Field } from "../parts/field.tsx"
import { Form } from "../parts/form.tsx"
import { Listing } from "../parts/listing.tsx"
import { NameRow } from "../parts/name-row.tsx"
import { Name } from "../parts/names.tsx"
import { Pager } from "../parts/pager.tsx"
import { Empty, Panel } from "../parts/panel.tsx"
import { Follow } from "./follow.tsx"
import { Publish } from "./publish.tsx"

/** Stays mounted behind the other views, so that following goes on; only the list stops polling. */
export function Channels({ shown, match, follow }: Params<"channels"> & { shown: boolean }) {
  return (
    <div class="columns" hidden={!shown}>
      <div class="stack">
        <Follow pattern={follow} onPattern={(follow) => goTo("channels", { match, follow })} />
        <Publish />
      </div>
      <div class="stack side">
        <Panel title="Look up a channel" note="Its kept messages, and who is present">
          <Form class="toolbar" onSubmit={(field) => goTo("channel", { name: field("name") })}>
            <Field label="Name" name="name" placeholder="room.1" />
            <button type="submit">Open</button>
          </Form>
        </Panel>
        {shown && <ChannelList match={match} follow={follow} />}
      </div>
    </div>
  )
}

function ChannelList({ match, follow }: Params<"channels">) {
  const pages = usePages<Subscribed>("channels", { node: "all", limit: "50", match })
  const list = useRowKeys<HTMLUListElement>()
  const empty = match ? (
    <Empty title="Nothing matches">
      No name with subscribers matches <Name text={match} />. Use <code>*room*</code> to find a part of one.
    </Empty>
  ) : (
    <Empty title="No channels">A channel or pattern is listed while someone subscribes to it.</Empty>
  )

  function row(item: Subscribed) {
    const isPattern = "pattern" in item
    const name = nameOf(item)
    const href = isPattern ? linkTo("channels", { match, follow: name }) : linkTo("channel", { name })
    return (
      <NameRow key={`${isPattern} ${name}`} name={name} href={href}>
        {isPattern && <span class="badge">pattern</span>}
        <span class="count" title="Subscribers">
          {formatFigure({ value: item.subscribers, partial: !!pages.page?.partial })}
        </span>
      </NameRow>
    )
  }

  return (
    <Panel title="Channels" note="Names with subscribers, and how many">
      <Form class="toolbar" onSubmit={(field) => goTo("channels", { match: field("match"), follow })}>
        <Field label="Filter by glob" name="match" value={match} placeholder="room.*" optional />
        <button type="submit">Filter</button>
      </Form>
      <Listing pages={pages} empty={empty}>
        <ul class="rows names" {...list}>
          {pages.page?.items.map(row)}
        </ul>
      </Listing>
      <Pager pages={pages} />
    </Panel>
  )
}
