// The gateway's default limits, and its refusals of bad input.
import { SluiceError } from "../error.js"
import type { Kind } from "../subscription.js"

export const MESSAGE_BYTES = 1 << 20
/** The largest frame of a session that has no grant. */
export const UNGRANTED_BYTES = 64 << 10
export const MAX_SUBSCRIPTIONS = 1000
export const MAX_USER_PATTERNS = 256
export const MAX_USER_CONNECTIONS = 100
export const MAX_KEYS = 16
export const MAX_ENTRIES = 256
export const STATE_BYTES = 4096
export const RATES = { commandRate: 100, commandBurst: 1100, byteRate: 1 << 20 }
const NAME_BYTES = 512
const MAX_DEPTH = 512

export const bytesOf = (text: string) => new TextEncoder().encode(text).length

export const badRequest = (message: string) => new SluiceError("bad_request", message)

export function checkName(kind: Kind, name: unknown): string {
  if (name === undefined) throw badRequest(`"${kind}" is missing`)
  if (typeof name !== "string") throw badRequest(`"${kind}" must be a string`)
  if (/\p{Surrogate}/u.test(name))
    throw badRequest(`"${kind}" holds half of a surrogate pair, which is not UTF-8`)
  const bytes = bytesOf(name)
  if (bytes === 0 || bytes > NAME_BYTES) {
    throw badRequest(`bad name: a ${kind} is 1 to ${NAME_BYTES} bytes, and this one is ${bytes}`)
  }
  return name
}

const nestsDeeper = (value: unknown, depth: number): boolean =>
  typeof value === "object" &&
  value !== null &&
  (depth === 0 || Object.values(value).some((item) => nestsDeeper(item, depth - 1)))

/** Gives a copy of a payload or a state, as it would arrive. */
export function checkPayload(field: "data" | "state", value: unknown, maxBytes: number): unknown {
  const text = JSON.stringify(value)
  if (text === undefined) throw badRequest(`"${field}" is missing`)
  const copy = JSON.parse(text)
  if (nestsDeeper(copy, MAX_DEPTH)) throw badRequest(`"${field}" is nested more than ${MAX_DEPTH} deep`)
  const bytes = bytesOf(text)
  if (bytes > maxBytes) {
    const noun = field === "data" ? "payload" : field
    throw new SluiceError("too_large", `a ${noun} is at most ${maxBytes} bytes, and this one is ${bytes}`)
  }
  return copy
}

/** Gives a function that spends from an allowance, or refuses. `rate` is for a second. */
export function createRateLimit(setting: string, rate: number, burst: number) {
  let left = burst
  let spentAt = Date.now()
  return (cost: number) => {
    // A test may set its clock back.
    left = Math.min(burst, left + (Math.max(0, Date.now() - spentAt) * rate) / 1000)
    spentAt = Date.now()
    if (cost > left) throw new SluiceError("rate_limited", `more than ${rate} a second, which is ${setting}`)
    left -= cost
  }
}
