import { escapeGlob } from "../data/follow.ts"
import { usePages } from "../data/poll.ts"
import { goTo, linkTo } from "../data/route.ts"
import type { PresenceEntry, Sourced, Subscribed } from "../data/types.ts"
import { formatDuration, plural } from "../format.ts"
import { useRowKeys } from "../keyboard/rows.ts"
import { Field } from "../parts/field.tsx"
import { Form } from "../parts/form.tsx"
import { Listing } from "../parts/listing.tsx"
import { Name, User } from "../parts/names.tsx"
import { Pager } from "../parts/pager.tsx"
import { Empty, Panel, Problem } from "../parts/panel.tsx"
import { MessageTags, Payload } from "../parts/payload.tsx"
import { Publish } from "./publish.tsx"

/** One channel. Looking at it subscribes to nothing, and so changes no count. */
export function Channel({ name, last = "10" }: { name: string; last: string | undefined }) {
  const follow = <a href={linkTo("channels", { follow: escapeGlob(name) })}>Follow live messages</a>
  return (
    <>
      <Panel
        title="Channel"
        heading={
          <>
            Channel <Name text={name} />
          </>
        }
        note={<Subscribers name={name} />}
        actions={follow}
      />
      <div class="columns">
        <div class="stack">
          <Kept name={name} last={last} />
          <Publish channel={name} />
        </div>
        <Present name={name} />
      </div>
    </>
  )
}

function Subscribers({ name }: { name: string }) {
  const { page, error } = usePages<Subscribed>("channels", { node: "all", match: escapeGlob(name) })
  if (!page || error) return "Subscribers not known"
  const count = page.items.find((item) => "channel" in item)?.subscribers ?? 0
  return `${page.partial ? "At least " : ""}${plural(count, "subscriber")} by name; patterns may match it too`
}

function Kept({ name, last }: { name: string; last: string }) {
  const pages = usePages<Sourced>("history", { channel: name, last }, { sources: true })
  const empty = (
    <Empty title="Nothing is kept">
      A message is kept only if a rule under <code>channels</code> matches, and until its <code>ttl</code>{" "}
      ends.
    </Empty>
  )
  const howMany = (
    <Form class="actions inline" onSubmit={(field) => goTo("channel", { name, last: field("last") })}>
      <Field label="The last" name="last" value={last} />
      <button type="submit">Show</button>
    </Form>
  )
  return (
    <Panel title="Kept messages" note="Oldest first" actions={howMany}>
      <Problem level="warn" text={pages.page?.gap && "Messages may be missing from this page."} />
      <Listing pages={pages} empty={empty}>
        <ol class="rows entries messages">
          {pages.page?.items.map((message) => (
            <li key={message.cursor}>
              <p>
                <time>{formatDuration((message.age ?? 0) / 1000)} ago</time>
                <MessageTags message={message} />
              </p>
              <Payload source={message.source} />
            </li>
          ))}
        </ol>
      </Listing>
      <Pager pages={pages} />
    </Panel>
  )
}

function Present({ name }: { name: string }) {
  const pages = usePages<PresenceEntry>("presence", { channel: name, limit: "50" }, { sources: true })
  const list = useRowKeys<HTMLUListElement>()
  const total = pages.page?.total
  return (
    <Panel title="Presence" note={total !== undefined && plural(total, "user")}>
      <Listing
        pages={pages}
        empty={
          <Empty title="Nobody is present">
            A client is listed once it sets a state here. Subscribing alone does not.
          </Empty>
        }
      >
        <ul class="rows entries" {...list}>
          {pages.page?.items.map(({ id, session, user, anonymous, key, source }) => (
            <li key={id}>
              <p>
                <a href={linkTo("session", { id: session })}>
                  <User name={user} anonymous={anonymous} />
                </a>
                {key && <Name text={key} class="note" />}
              </p>
              <Payload source={source} />
            </li>
          ))}
        </ul>
      </Listing>
      <Pager pages={pages} />
    </Panel>
  )
}
