import { type Cluster, common, isAlone, type Member, nodeName, useCluster } from "../data/cluster.ts"
import { formatDuration, plural } from "../format.ts"
import { Problem } from "../parts/panel.tsx"

/** A node's states, worst first. `trouble` follows its name in a sentence. */
const STATES = {
  silent: { words: "No answer", level: "bad", trouble: "does not answer, so figures and lists leave it out" },
  unavailable: {
    words: "Cut off",
    level: "bad",
    trouble: "is cut off from Redis, and cannot reach other nodes",
  },
  draining: { words: "Draining", level: "warn", trouble: "is draining, and takes no new sessions" },
  ready: { words: "Ready", level: "good", trouble: "" },
}

export const stateOf = ({ stats }: Member) => STATES[stats?.state ?? "silent"]

function summary(cluster: Cluster) {
  const { members, outage } = cluster
  if (outage) return { words: "Offline", level: "bad" }
  const ready = members.filter((member) => stateOf(member) === STATES.ready).length
  if (ready === members.length && !cluster.partial) return { words: "Live", level: "good" }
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
  return Object.values(STATES).map((state) => {
    const names = members.filter((member) => stateOf(member) === state).map(nodeName)
    const who = names.length === 1 ? `Node ${names[0]}` : `Each of the nodes ${names.join(", ")}`
    return (
      <Problem
        key={state.words}
        level="warn"
        text={state.trouble && names.length > 0 && `${who} ${state.trouble}.`}
      />
    )
  })
}
