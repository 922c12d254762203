import type { Status } from "@sluice/client"
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks"
import { FEED_LINES, type Line } from "../data/feed.ts"
import { type Target, useFollow } from "../data/follow.ts"
import { useSubmit } from "../data/submit.ts"
import { formatClock, plural } from "../format.ts"
import { Field } from "../parts/field.tsx"
import { Empty, Panel, Problem, User } from "../parts/panel.tsx"

const STATES: Record<Status | "failed", { words: string; level: string }> = {
  connecting: { words: "Connecting", level: "warn" },
  connected: { words: "Following", level: "good" },
  reconnecting: { words: "Reconnecting", level: "warn" },
  closed: { words: "Closed", level: "bad" },
  failed: { words: "Not following", level: "bad" },
}

interface FollowProps {
  target: Target | undefined
  onTarget: (target: Target | undefined) => void
}

export function Follow({ target, onTarget }: FollowProps) {
  const { status, error, received, lines } = useFollow(target)
  const [paused, setPaused] = useState<Line[]>()
  const form = useRef<HTMLFormElement>(null)
  const { onSubmit } = useSubmit(async (field) => onTarget({ pattern: field("pattern") }))
  const state = STATES[error && status === "connected" ? "failed" : status]
  const shown = paused ?? lines
  const rows = useMemo(() => shown.map((line) => <FeedLine key={line.id} line={line} />), [shown])

  // The channel list chooses targets too.
  useLayoutEffect(() => {
    setPaused(undefined)
    const input = form.current?.querySelector("input")
    if (!target || !input) return
    input.value = target.pattern
    input.scrollIntoView({ block: "nearest" })
  }, [target])

  const count = `${plural(received, "message")}${received > FEED_LINES ? `, showing ${FEED_LINES}` : ""}`
  return (
    <Panel
      title="Follow"
      note={target || received > 0 ? count : "Live messages, newest first"}
      actions={
        target && (
          <>
            <span class={`state ${state.level}`} role="status">
              {state.words}
            </span>
            <button type="button" onClick={() => setPaused(paused ? undefined : lines)}>
              {paused ? "Resume" : "Pause"}
            </button>
            <button type="button" onClick={() => onTarget(undefined)}>
              Stop
            </button>
          </>
        )
      }
    >
      <form ref={form} class="toolbar" onSubmit={onSubmit}>
        <Field label="Pattern" name="pattern" placeholder="room.*" />
        <button type="submit" class="primary">
          Follow
        </button>
      </form>
      <Problem text={target && error} />
      {shown.length > 0 ? (
        // biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard must be able to scroll it
        <ol class="rows feed" tabIndex={0} aria-label="Messages, newest first">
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
  if (!message) return <li class="gap">Messages may have been missed before {formatClock(time)}.</li>
  return (
    <li>
      <p>
        <time>{formatClock(time)}</time>
        <bdi class="channel mono">{message.channel}</bdi>
        {message.encoding && <span class="badge">{message.encoding}</span>}
        {(message.from || message.anonymous) && <User name={message.from} />}
      </p>
      <p class="payload">
        <bdi class="mono">{message.text}</bdi>
        {message.omitted > 0 && <i class="muted"> and {plural(message.omitted, "more character")}</i>}
      </p>
    </li>
  )
}
