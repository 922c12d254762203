import { type Cluster, common, isAlone, type Member, nodeName, useCluster } from "../data/cluster.ts"
import { formatClock, formatDuration, plural } from "../format.ts"
import { Problem } from "../parts/panel.tsx"

/** `trouble` follows the node's name in a sentence. */
const STATES = {
  silent: { words: "No answer", level: "bad", trouble: "left out of figures and lists" },
  unavailable: {
    words: "Unavailable",
    level: "bad",
    trouble: "cut off from Redis, or still without keys for tokens",
  },
  draining: { words: "Draining", level: "warn", trouble: "draining, and closed to new sessions" },
  ready: { words: "Ready", level: "good", trouble: "" },
}

export const stateOf = ({ stats }: Member) => STATES[stats?.state ?? "silent"]

function summary(cluster: Cluster) {
  const { members, lost, outage } = cluster
  if (outage) return { words: "Offline", level: "bad" }
  const ready = members.filter((member) => stateOf(member) === STATES.ready).length
  if (ready === members.length && !cluster.partial)
    return lost.length > 0
      ? { words: `${plural(lost.length, "node")} lost`, level: "warn" }
      : { words: "Live", level: "good" }
  if (members.length === 1 && members[0]) return stateOf(members[0])
  return { words: `${ready} of ${members.length} ready`, level: "warn" }
}

/** The cluster in a few words, for the top of the page. */
export function Health() {
  const cluster = useCluster()
  const known = cluster.members.flatMap((member) => member.known ?? [])
  const version = common(known.map(({ version }) => version))
  const uptime = isAlone(cluster) && cluster.members[0]?.stats?.uptimeSeconds
  const { words, level } = summary(cluster)
  return (
    <>
      {!cluster.outage && (
        <span class="build">
          {version ? `Version ${version}` : "Mixed versions"}
          {!cluster.partial &&
            ` · ${uptime ? `up ${formatDuration(uptime)}` : plural(cluster.members.length, "node")}`}
        </span>
      )}
      {known.some(({ dev }) => dev) && <span class="badge warn">Dev mode</span>}
      <span class={`state ${level}`} role="status">
        {words}
      </span>
    </>
  )
}

/** What is wrong with the cluster now. Each line goes when its cause does. */
export function Troubles() {
  const { members, outage } = useCluster()
  if (outage)
    return <Problem text={`${outage}. The console keeps trying; what it shows may be out of date.`} />

  const troubleOf = (member: Member) =>
    stateOf(member).trouble + (member.silence ? `: ${member.silence}` : "")
  return [...new Set(members.map(troubleOf))].filter(Boolean).map((trouble) => {
    const names = members.filter((member) => troubleOf(member) === trouble).map(nodeName)
    const who = names.length === 1 ? `Node ${names[0]} is` : `Nodes ${names.join(", ")} are`
    return <Problem key={trouble} level="warn" text={`${who} ${trouble}.`} />
  })
}

/** The gateway names a lost node for ten minutes, or until it is back. */
export function LostNodes() {
  const { lost, outage } = useCluster()
  if (outage || lost.length === 0) return null
  // Times of day, since a screen reader would repeat an alert whose age ticks.
  const lines = lost.map(
    ({ id, time }) => `Node ${nodeName({ id })} was lost at ${formatClock(Date.parse(time))}.`,
  )
  const meaning =
    "A lost node has crashed, hangs or cannot reach Redis. Any sessions on it get nothing, and are not shown."
  return <Problem level="warn" text={[...lines, meaning].join(" ")} />
}
