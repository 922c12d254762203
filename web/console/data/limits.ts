// The slow-socket limits in the syntax of the settings, and what looks like a slip in them.
import { formatBytes } from "../format.ts"
import type { Limits } from "./types.ts"

export const BUFFER = "client-output-buffer-limit"
export const MEMORY = "maxmemory-clients"
export type Settings = Partial<Record<typeof BUFFER | typeof MEMORY, string>>

const UNITS = { gb: 2 ** 30, mb: 2 ** 20, kb: 2 ** 10, "": 1, b: 1, k: 1e3, m: 1e6, g: 1e9 }
/** The default of max-message-size. A limit that one such message reaches is more likely a missing unit. */
const SMALL = UNITS.mb

function writeSize(bytes: number): string {
  const [unit, size] = Object.entries(UNITS).find(([, size]) => bytes >= size && bytes % size === 0) ?? [
    "",
    1,
  ]
  return `${bytes / size}${unit}`
}

/** NaN, which raises no warning, if it is no size: the gateway's refusal says so best. */
function readSize(text = ""): number {
  const [, count, unit = ""] = text.toLowerCase().match(/^(\d+)([kmg]?b?)$/) ?? []
  return Number(count) * UNITS[unit as keyof typeof UNITS]
}

export const writeSettings = ({ hard, soft, softSeconds, maxmemory }: Limits): Required<Settings> => ({
  [BUFFER]: `${writeSize(hard)} ${writeSize(soft)} ${softSeconds}`,
  [MEMORY]: writeSize(maxmemory),
})

/** Reasons to ask before these edits are applied. `clientMemory` is what the fullest node holds. */
export function warnings(edits: Settings, clientMemory: number): string[] {
  const sizes = edits[BUFFER]?.replace(/^pubsub\s+/i, "").split(/\s+/) ?? []
  const [hard, soft, memory] = [readSize(sizes[0]), readSize(sizes[1]), readSize(edits[MEMORY])]
  const small = (bytes: number) => bytes > 0 && bytes < SMALL
  return [
    small(hard) && `The hard limit is only ${formatBytes(hard)}, and no message of that size would fit.`,
    small(soft) && `The soft limit is only ${formatBytes(soft)}.`,
    hard > 0 && soft >= hard && "The soft limit is not below the hard one, so it would never act.",
    hard === 0 && soft === 0 && "With both limits off, one stalled session can fill the memory of all.",
    small(memory) && `All sessions of a node together may hold only ${formatBytes(memory)}.`,
    memory === 0 && "With no memory limit, slow sessions can exhaust a node's memory.",
    memory > 0 &&
      memory <= clientMemory &&
      `Clients hold ${formatBytes(clientMemory)} now, so some would be closed at once.`,
  ].filter((warning) => warning !== false)
}
