// What the console knows of each node, from one poll to the next. A lone gateway is a cluster of one.
import { createContext } from "preact"
import { useContext } from "preact/hooks"
import type { Nodes, Stats } from "./types.ts"

export interface Member {
  id: string
  /** Its answer to the latest poll. */
  stats?: Stats
  /** Why there is none. */
  silence?: string
  /** Its last answer, however old. */
  known?: Stats | undefined
  /** A second, between the latest two polls, if it answered both. */
  rates?: { messagesIn: number; messagesOut: number } | undefined
  /** The milliseconds by which its clock is ahead of the browser's. */
  clockOffset?: number | undefined
}

export interface Cluster {
  members: Member[]
  /** There may be more nodes than these. */
  partial: boolean
  /** Nodes that have lately gone silent and been given up, and when. They are no longer members. */
  lost: { id: string; time: string }[]
  /** The latest poll failed, for this reason. */
  outage?: string
}

export const NO_CLUSTER: Cluster = { members: [], partial: false, lost: [] }

/** Takes in an answer that came at `time`, in milliseconds. It does not matter which node gave it. */
export function observe(before: Cluster, answer: Nodes, time: number): Cluster {
  const { items } = answer
  // A silent node is still listed, so only an answer that is partial for another reason lacks any.
  const partial = !!answer.partial && !answer.unanswered?.length
  const members = items.map((item): Member => {
    const last = findMember(before, item.id)
    if ("error" in item) return silenced(last ?? { id: item.id }, item.error)
    const clockOffset = Date.parse(item.now) - time
    return { id: item.id, stats: item, known: item, rates: rates(last?.stats, item), clockOffset }
  })
  // A node that is cut off cannot tell that the others have left.
  const unlisted = partial ? before.members.filter(({ id }) => !items.some((item) => item.id === id)) : []
  members.push(...unlisted.map((member) => silenced(member, "the node that answered cannot reach it")))
  const lost = Object.entries(answer.lost ?? {}).map(([id, time]) => ({ id, time }))
  return { members: members.sort(byId), partial, lost: lost.sort(byId) }
}

const byId = (a: { id: string }, b: { id: string }) => (a.id < b.id ? -1 : 1)

export function observeOutage(before: Cluster, outage: string): Cluster {
  return { ...before, members: before.members.map((member) => silenced(member, outage)), outage }
}

function silenced({ id, known, clockOffset }: Member, silence: string): Member {
  return { id, known, clockOffset, silence }
}

/** Goes by the node's own clock, which a late answer does not skew. A restart gives a new id, and so no rate. */
function rates(before: Stats | undefined, now: Stats) {
  if (!before || now.uptimeSeconds <= before.uptimeSeconds) return undefined
  const rate = (total: "messagesIn" | "messagesOut") =>
    (now[total] - before[total]) / (now.uptimeSeconds - before.uptimeSeconds)
  return { messagesIn: rate("messagesIn"), messagesOut: rate("messagesOut") }
}

export const findMember = ({ members }: Cluster, id: string | undefined) =>
  members.find((member) => member.id === id)

export const isAlone = ({ members, partial }: Cluster) => members.length === 1 && !partial

/** The value that all nodes give, if they agree. */
export const common = (values: string[]) => (new Set(values).size === 1 ? values[0] : undefined)

/** Ids are long and random. Their start tells apart the nodes of one host. */
export const nodeName = ({ id, known }: Member) => `${known?.host ? `${known.host}/` : ""}${id.slice(0, 6)}`

/** A figure for the whole cluster. If `partial`, some node is missing from it, and the true one may be higher. */
export interface Figure {
  value: number
  partial: boolean
}

/** Combines what each node gives. It is undefined if none gives anything. */
export function figure(
  { members, partial }: Cluster,
  read: (member: Member) => number | undefined,
  combine = (a: number, b: number) => a + b,
): Figure | undefined {
  const values = members.flatMap((member) => read(member) ?? [])
  if (values.length === 0) return undefined
  return { value: values.reduce((a, b) => combine(a, b)), partial: partial || values.length < members.length }
}

export const ClusterContext = createContext(NO_CLUSTER)
export const useCluster = () => useContext(ClusterContext)

/** What to add to the browser's clock to get a node's, or else any node's. */
export function useClockOffset(node?: string): number {
  const cluster = useCluster()
  return (
    findMember(cluster, node)?.clockOffset ?? cluster.members.find(({ known }) => known)?.clockOffset ?? 0
  )
}
