import { useState } from "preact/hooks"
import type { Target } from "../data/follow.ts"
import { usePages } from "../data/poll.ts"
import { useSubmit } from "../data/submit.ts"
import type { Subscribed } from "../data/types.ts"
import { formatCount } from "../format.ts"
import { Field } from "../parts/field.tsx"
import { Pager } from "../parts/pager.tsx"
import { Empty, Panel, Problem } from "../parts/panel.tsx"
import { Follow } from "./follow.tsx"
import { Publish } from "./publish.tsx"

/** Stays mounted behind the other views, so that following goes on; only the list stops polling. */
export function Channels({ shown }: { shown: boolean }) {
  const [target, setTarget] = useState<Target>()
  return (
    <div class="columns" hidden={!shown}>
      <div class="stack">
        <Follow target={target} onTarget={setTarget} />
        <Publish />
      </div>
      {shown && <ChannelList onFollow={(pattern) => setTarget({ pattern })} />}
    </div>
  )
}

/** The pattern that matches one channel and no other. */
const escapeGlob = (channel: string) => channel.replace(/[\\*?[]/g, "\\$&")

function ChannelList({ onFollow }: { onFollow: (pattern: string) => void }) {
  const [match, setMatch] = useState("")
  const filter = useSubmit(async (field) => setMatch(field("match")))
  const pages = usePages<Subscribed>("channels", { limit: "50", ...(match && { match }) })

  return (
    <Panel title="Channels" note="Names with subscribers; choose one to follow it">
      <form class="toolbar" onSubmit={filter.onSubmit}>
        <Field label="Filter by glob" name="match" placeholder="room.*" optional />
        <button type="submit">Filter</button>
      </form>
      <Problem text={pages.error} />
      {pages.items?.length === 0 &&
        (match ? (
          <Empty title="Nothing matches">
            A glob covers the whole name: use <code>*room*</code> to find a part of one.
          </Empty>
        ) : (
          <Empty title="No channels">A channel or pattern is listed while someone subscribes to it.</Empty>
        ))}
      <ul class="rows names" hidden={!pages.items?.length}>
        {pages.items?.map((item) => {
          const isPattern = "pattern" in item
          const name = isPattern ? item.pattern : item.channel
          return (
            <li key={`${isPattern} ${name}`}>
              <button
                type="button"
                title={name}
                onClick={() => onFollow(isPattern ? name : escapeGlob(name))}
              >
                <bdi class="mono">{name}</bdi>
                {isPattern && <span class="badge">pattern</span>}
                <span class="count" title="Subscribers">
                  {formatCount(item.subscribers)}
                </span>
              </button>
            </li>
          )
        })}
      </ul>
      <Pager pages={pages} />
    </Panel>
  )
}
