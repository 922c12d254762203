// What the gateway's admin routes answer.

/** Sizes are in bytes, and 0 is off. */
export interface Limits {
  hard: number
  soft: number
  softSeconds: number
  maxmemory: number
}

/** The same limits in the syntax of the settings. */
export type LimitSettings = Record<"client-output-buffer-limit" | "maxmemory-clients", string>

export interface Drop {
  time: string
  session: string
  user: string
  limit: "hard" | "soft" | "maxmemory"
  queuedBytes: number
}

export interface Stats {
  version: string
  dev: boolean
  uptimeSeconds: number
  sessions: number
  subscriptions: number
  /** Running totals, which start again with the process. */
  messagesIn: number
  messagesOut: number
  queuedBytes: number
  limits: Limits
  drops: Drop[]
}

export interface Session {
  id: string
  user: string
  transport: "websocket" | "http" | "sse" | "redis"
  address: string
  connectedAt: string
  subscriptions: number
  queuedBytes: number
  overSoftSeconds: number
}

export type Subscribed = { subscribers: number } & ({ channel: string } | { pattern: string })

export interface Page<Item> {
  items: Item[]
  next?: string
}
