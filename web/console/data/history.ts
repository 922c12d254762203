import type { Stats } from "./types.ts"

/** How much of the past the charts hold, in seconds. */
export const HISTORY_SECONDS = 300

export type Measure = "sessions" | "messagesIn" | "messagesOut" | "queuedBytes"

/** Messages are per second here. An absent measure is unknown, and leaves a break in its chart. */
export type Sample = { time: number } & Partial<Record<Measure, number>>

export interface History {
  samples: Sample[]
  /** What the newest sample was made from, if the gateway answered. */
  last?: Stats | undefined
}

/** Adds a poll made at `time`, in seconds. `stats` is undefined when the gateway did not answer. */
export function record({ samples, last }: History, time: number, stats: Stats | undefined): History {
  // Charts need rising times, even after the clock is set back.
  const kept = samples.filter((sample) => sample.time < time && sample.time >= time - HISTORY_SECONDS)
  const levels = stats && { sessions: stats.sessions, queuedBytes: stats.queuedBytes, ...rates(last, stats) }
  return { samples: [...kept, { time, ...levels }], last: stats }
}

/** Goes by the gateway's clock, which a late answer does not skew. Across a restart there is no rate. */
function rates(before: Stats | undefined, now: Stats) {
  if (!before) return undefined
  const seconds = now.uptimeSeconds - before.uptimeSeconds
  const messagesIn = (now.messagesIn - before.messagesIn) / seconds
  const messagesOut = (now.messagesOut - before.messagesOut) / seconds
  return seconds > 0 && messagesIn >= 0 && messagesOut >= 0 ? { messagesIn, messagesOut } : undefined
}
