import type { ComponentChildren } from "preact"
import { query } from "../data/api.ts"
import { usePoll } from "../data/poll.ts"
import { linkTo } from "../data/route.ts"
import type { Finding, Report } from "../data/types.ts"
import { formatBytes, nameOf } from "../format.ts"
import { PollProblem } from "../parts/listing.tsx"
import { Name, NodeName } from "../parts/names.tsx"
import { Panel, Problem } from "../parts/panel.tsx"
import { Relative } from "../parts/time.tsx"

const VERDICTS: Record<Finding["verdict"], { words: string; level: string }> = {
  receiving: { words: "Receiving", level: "good" },
  behind: { words: "Behind", level: "warn" },
  paused: { words: "Paused", level: "warn" },
  refused: { words: "Refused", level: "bad" },
  not_subscribed: { words: "Not subscribed", level: "bad" },
}

/** Whether each of a user's sessions gets a channel's messages, as `sluice why` tells it. */
export function Why({ user, channel }: { user: string; channel: string }) {
  const { answer: report, error } = usePoll<Report>(`why${query({ user, channel })}`)
  return (
    <Panel
      title="Delivery"
      heading={
        <>
          Does <Name text={user} class="" /> get <Name text={channel} />?
        </>
      }
      note={report?.kept === false && "No rule keeps this channel, so latest and history open empty."}
      actions={<a href={linkTo("channel", { name: channel })}>Open the channel</a>}
    >
      <PollProblem error={error} old={!!report} />
      <Problem
        level="warn"
        text={
          report?.partial &&
          "This may be incomplete: a node did not answer, or there are too many sessions to list."
        }
      />
      <ul class={error ? "rows entries stale" : "rows entries"}>
        {report?.sessions.length === 0 && (
          <Line level="bad" words={report.partial ? "Not found" : "Not connected"}>
            {report.similarUsers.length > 0 && (
              <>Users with a similar name are: {names(report.similarUsers)}.</>
            )}
          </Line>
        )}
        {report?.sessions.map((finding) => (
          <Line key={finding.id} {...VERDICTS[finding.verdict]}>
            Session{" "}
            <a class="mono" href={linkTo("session", { id: finding.id })}>
              {finding.id}
            </a>{" "}
            {reason(finding)}
          </Line>
        ))}
        {Object.entries(report?.lost ?? {}).map(([node, time]) => (
          <Line key={node} level="warn" words="Not asked">
            Node <NodeName id={node} /> was lost <Relative time={time} node={node} />. It may have had a
            session of this user.
          </Line>
        ))}
        {report?.endings.map(({ time, node, reason, message, refusal }) => (
          <Line key={`${node} ${reason}`} level="" words="Earlier">
            A connection ended <Relative time={time} node={node} />: {message || reason}.
            {refusal && ` It had been refused: ${refusal.message}.`}
          </Line>
        ))}
      </ul>
    </Panel>
  )
}

function Line({ level, words, children }: { level: string; words: string; children: ComponentChildren }) {
  return (
    <li class="verdict">
      <span class={`badge ${level}`}>{words}</span>
      <span class="name">{children}</span>
    </li>
  )
}

function reason({ verdict, through = [], similar = [], cause, granted, queuedBytes }: Finding) {
  switch (verdict) {
    case "refused":
      return `${cause?.withdrawn ? "lost its subscription" : "asked, and was turned down"}: ${cause?.message}.`
    case "paused":
      return "waits for the backend to say whether it is still allowed."
    case "not_subscribed":
      return (
        <>
          has no subscription that covers it.
          {similar.length > 0 && <> These come close: {names(similar.map(nameOf))}.</>}
          {!granted && " Neither its token nor the settings grant it."}
        </>
      )
    default:
      return (
        <>
          subscribes through {names(through.map(nameOf))}.
          {verdict === "behind" && ` ${formatBytes(queuedBytes)} are waiting for it to read them.`}
          {through.some(({ latest }) => latest) && " It asked for the latest values, so some may be skipped."}
        </>
      )
  }
}

const names = (texts: string[]) => texts.map((text, at) => [at > 0 && ", ", <Name key={text} text={text} />])
