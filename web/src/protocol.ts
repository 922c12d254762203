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
  expiresIn?: number
  cursor?: string
  recovered?: boolean
  receivers?: number
}

export interface PresenceEntry {
  id: string
  session: string
  user: string
  key?: string
  state: unknown
}

export type SubscriptionEvent = { channel?: string; pattern?: string } & (
  | ({ type: "message" | "pmessage" } & Message)
  | { type: "presence"; reset?: true; set?: PresenceEntry[]; gone?: string[] }
  | { type: "unsubscribed"; code: ErrorCode }
  | { type: "gap" }
)

export type GatewayEvent =
  Ok | { type: "error"; id?: number; code: ErrorCode; message: string } | SubscriptionEvent

export const CLOSE_TOO_LARGE = 1009
export const CLOSE_UNAUTHORIZED = 4001
export const CLOSE_EXPIRED = 4002
export const CLOSE_BY_OPERATOR = 4003
export const CLOSE_TOO_MANY = 4029

/** The closes that point at something to put right; the others are a part of life. */
export const REPORTED_CLOSES = [1003, 1007, CLOSE_TOO_LARGE, CLOSE_BY_OPERATOR, CLOSE_TOO_MANY]

/** The frame size that a gateway accepts from any session, unless its `max-message-size` is lower. */
export const FRAME_BYTES = 64_000
export const MAX_INTERVAL = 3_600_000
