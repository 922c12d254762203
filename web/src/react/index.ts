"use client"

export type { Point } from "./collections.js"
export {
  type ChannelOptions,
  type Name,
  type PatternOptions,
  type People,
  type SeriesOptions,
  useChannel,
  useLatest,
  usePattern,
  usePresence,
  useSeries,
  useStatus,
  useTyping,
  useWatch,
} from "./hooks.js"
export { SluiceProvider, type SluiceProviderProps, useClient } from "./provider.js"
