// What the gateway's admin routes answer.
import type { Message } from "@sluice/client"

/** Sizes are in bytes, and 0 is off. */
export interface Limits {
  hard: number
  soft: number
  softSeconds: number
  maxmemory: number
}

export interface Drop {
  time: string
  session: string
  user: string
  limit: "hard" | "soft" | "maxmemory"
  queuedBytes: number
}

export interface Stats {
  /** New with each start. */
  id: string
  host: string
  state: "ready" | "draining" | "unavailable"
  startedAt: string
  now: string
  version: string
  dev: boolean
  uptimeSeconds: number
  sessions: number
  subscriptions: number
  /** Running totals, which start again with the process. */
  messagesIn: number
  messagesOut: number
  /** What maxmemory-clients binds. A message that waits for many sessions counts once. */
  clientMemory: number
  limits: Limits
  limitsEdited: boolean
  drops: Drop[]
}

export interface Nodes {
  items: (Stats | { id: string; error: string })[]
  /** When each node was given up that has lately gone silent, by id. These are not among the items. */
  lost?: Record<string, string>
  partial?: boolean
  unanswered?: string[]
}

export interface Session {
  id: string
  node: string
  user: string
  anonymous: boolean
  transport: "websocket" | "http" | "sse" | "resp"
  address: string
  connectedAt: string
  subscriptions: number
  queuedBytes: number
  overSoftSeconds: number
}

/** A channel or a pattern. */
export interface Named {
  channel?: string
  pattern?: string
}

export interface Refusal extends Named {
  time: string
  code: string
  command: string
  message: string
  /** How often it has happened. `time` is that of the latest. */
  count: number
  /** It had been allowed, and was taken away. */
  withdrawn?: boolean
}

export interface SessionDetail extends Session {
  channels: string[]
  patterns: string[]
  /** The channels in which it has a presence entry. */
  tracking: string[]
  expiresAt?: string
  refusals: Refusal[]
}

/** How one session stands with one channel. */
export interface Finding extends Session {
  verdict: "receiving" | "behind" | "paused" | "refused" | "not_subscribed"
  through?: (Named & { latest?: boolean })[]
  similar?: Named[]
  cause?: Refusal
  granted: boolean
}

export interface Report {
  sessions: Finding[]
  endings: { time: string; node: string; reason: string; message?: string; refusal?: Refusal }[]
  similarUsers: string[]
  /** A rule keeps the channel. */
  kept: boolean
  lost?: Nodes["lost"]
  partial?: boolean
}

export type Subscribed = Named & { subscribers: number }

/** A message with its payload as the text that was sent. */
export type Sourced = Omit<Message, "data"> & { source: string }

export interface PresenceEntry {
  id: string
  session: string
  user: string
  anonymous?: boolean
  key: string
  source: string
}

export interface Page<Item> {
  items: Item[]
  next?: string
  /** Some nodes' items may be missing: those of `unanswered`, or of all others if Redis is out of reach. */
  partial?: boolean
  unanswered?: string[]
  /** Of kept messages: some may be missing. */
  gap?: boolean
  /** Of presence: the distinct users on all pages. */
  total?: number
}
