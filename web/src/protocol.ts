import type { ErrorCode } from "./error.js"
import type { Message } from "./types.js"

export interface Command {
  type: string
  [field: string]: unknown
}

export interface Ok {
  type: "ok"
  id: number
  user?: string
  session?: string
  expiresIn?: number
  cursor?: string
  recovered?: boolean
  replayed?: number
  receivers?: number
}

/** A rate of 0 is no limit. */
export interface Limits {
  frameBytes: number
  commandRate: number
  commandBurst: number
  byteRate: number
}

export interface PresenceEntry {
  id: string
  session: string
  user: string
  key?: string
  state: unknown
}

export type SubscriptionEvent = { channel?: string; pattern?: string } & (
  | ({ type: "message" | "pmessage"; snapshot?: true } & Message)
  | { type: "presence"; reset?: true; more?: true; set?: PresenceEntry[]; gone?: string[]; total?: number }
  | { type: "unsubscribed"; code: ErrorCode }
  | { type: "gap" }
  | { type: "synced" }
  | { type: "recheck" }
)

export type GatewayEvent =
  | Ok
  | { type: "error"; id?: number; code: ErrorCode; message: string }
  | ({ type: "limits" } & Limits)
  | { type: "large"; bytes: number }
  | SubscriptionEvent

/** The client's own: it has ended a link in order to go on over a WebSocket. */
export const CLOSE_MOVED = 0
export const CLOSE_NORMAL = 1000
export const CLOSE_ABNORMAL = 1006
export const CLOSE_TOO_LARGE = 1009
export const CLOSE_UNAUTHORIZED = 4001
export const CLOSE_EXPIRED = 4002
export const CLOSE_BY_OPERATOR = 4003
export const CLOSE_TOO_MANY = 4029

/** The closes that point at something to put right; the others are a part of life. */
export const REPORTED_CLOSES = [1003, 1007, CLOSE_TOO_LARGE, CLOSE_BY_OPERATOR, CLOSE_TOO_MANY]

/** Commands share a frame up to this size, or up to `max-message-size` if that is lower. */
export const FRAME_BYTES = 64_000
export const MAX_VIEW_USERS = 1000
/** A command may wait this long for the application's backend, and those behind it wait too. */
export const BACKEND_WAIT = 2000
export const MAX_INTERVAL = 3_600_000
export const MAX_HISTORY = 1_000_000
