import { useLayoutEffect, useMemo, useState } from "preact/hooks"
import { useCluster } from "../data/cluster.ts"
import { FEED_LINES, type Line } from "../data/feed.ts"
import { type Followed, useFollow } from "../data/follow.ts"
import { plural } from "../format.ts"
import { Field } from "../parts/field.tsx"
import { Form } from "../parts/form.tsx"
import { Name } from "../parts/names.tsx"
import { Empty, Panel, Problem } from "../parts/panel.tsx"
import { MessageTags, Payload } from "../parts/payload.tsx"
import { Clock } from "../parts/time.tsx"

const STATES: Record<Followed["state"], { words: string; level: string }> = {
  connecting: { words: "Connecting", level: "warn" },
  connected: { words: "Subscribing", level: "warn" },
  following: { words: "Following", level: "good" },
  reconnecting: { words: "Reconnecting", level: "warn" },
  closed: { words: "Closed", level: "bad" },
  refused: { words: "Not following", level: "bad" },
}
const UNCONFIRMED = { words: "No answer", level: "warn" }

interface FollowProps {
  pattern: string | undefined
  onPattern: (pattern: string | undefined) => void
}

export function Follow({ pattern, onPattern }: FollowProps) {
  const [restarts, setRestarts] = useState(0)
  const target = useMemo(() => (pattern ? { pattern, restarts } : undefined), [pattern, restarts])
  const { state, error, overHttp, received, lines } = useFollow(target)
  const [paused, setPaused] = useState<Line[]>()
  const shown = paused ?? lines
  const rows = useMemo(() => shown.map((line) => <FeedLine key={line.id} line={line} />), [shown])
  // A hung gateway shows in the polls long before the connection gives it up.
  const { words, level } = useCluster().outage && state === "following" ? UNCONFIRMED : STATES[state]

  useLayoutEffect(() => {
    setPaused(undefined)
    // On a phone, the list that chooses patterns is far below.
    if (target) scrollTo(0, 0)
  }, [target])

  const start = (asked: string) => (asked === pattern ? setRestarts(restarts + 1) : onPattern(asked))
  const count = `${plural(received, "message")}${received > FEED_LINES ? `, showing ${FEED_LINES}` : ""}`
  return (
    <Panel
      title="Follow"
      heading={
        pattern && (
          <>
            Follow <Name text={pattern} />
          </>
        )
      }
      note={target || received > 0 ? count : "Live messages, newest first"}
      actions={
        target && (
          <>
            <span class={`state ${level}`} role="status">
              {words}
            </span>
            <button type="button" onClick={() => setPaused(paused ? undefined : lines)}>
              {paused ? "Resume" : "Pause"}
            </button>
            <button type="button" onClick={() => onPattern(undefined)}>
              Stop
            </button>
          </>
        )
      }
    >
      <Form class="toolbar" onSubmit={(field) => start(field("pattern"))}>
        <Field label="Pattern" name="pattern" value={pattern} placeholder="room.*" />
        <button type="submit" class="primary">
          Follow
        </button>
      </Form>
      <Problem text={target && error} />
      <Problem
        level="warn"
        text={overHttp && "WebSockets do not get through. Over HTTP, long numbers here may be rounded."}
      />
      {shown.length > 0 ? (
        // biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard must be able to scroll it
        <ol class="rows entries messages feed" tabIndex={0} aria-label="Messages, newest first">
          {rows}
        </ol>
      ) : target ? (
        <Empty title="No messages yet">
          Only new messages are shown. Publish one below to see it arrive.
        </Empty>
      ) : (
        <Empty title="Watch messages as they pass">
          Follow a pattern such as <code>room.*</code>, or <code>*</code> for everything.
        </Empty>
      )}
    </Panel>
  )
}

function FeedLine({ line: { time, message } }: { line: Line }) {
  if (!message)
    return (
      <li class="gap">
        Messages may have been missed before <Clock time={time} />.
      </li>
    )
  return (
    <li>
      <p>
        <Clock time={time} />
        <Name text={message.channel} class="channel mono" />
        <MessageTags message={message} />
      </p>
      <Payload source={message.source} />
    </li>
  )
}
