import type { Figure } from "./data/cluster.ts"
import type { Named } from "./data/types.ts"

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 })
const threeDigits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 })
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 })
const clock = new Intl.DateTimeFormat("en", { timeStyle: "medium", hourCycle: "h23" })

export const formatCount = (count: number) => whole.format(count)
export const formatCompact = (count: number) => compact.format(count)
export const formatClock = (milliseconds: number) => clock.format(milliseconds)

export const plural = (count: number, noun: string) =>
  `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`

/** Counts in powers of 1024, as the settings do, so that `32mb` reads as 32 MB. */
export function formatBytes(bytes: number): string {
  const units = ["B", "KB", "MB", "GB", "TB"]
  let unit = 0
  while (bytes / 1024 ** unit >= 1024 && unit < units.length - 1) unit++
  const amount = bytes / 1024 ** unit
  return `${(amount < 100 ? threeDigits : whole).format(amount)} ${units[unit]}`
}

/** Gives the largest whole unit only: 59 s, 1 min, 3 h, 2 d. */
export function formatDuration(seconds: number): string {
  if (seconds < 60) return `${Math.max(0, Math.floor(seconds))} s`
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min`
  if (seconds < 86_400) return `${Math.floor(seconds / 3600)} h`
  return `${Math.floor(seconds / 86_400)} d`
}

/** A dash for what is unknown, and "≥" before what lacks some node. */
export const formatFigure = (figure: Figure | undefined, format = formatCount) =>
  figure ? `${figure.partial ? "≥ " : ""}${format(figure.value)}` : "–"

export const TRANSPORTS = { websocket: "WebSocket", http: "HTTP", sse: "SSE", resp: "Redis" }

export const nameOf = ({ channel, pattern }: Named) => channel ?? pattern ?? ""
