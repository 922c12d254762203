"use client"

export {
  type ChannelOptions,
  type Name,
  type People,
  useChannel,
  useLatest,
  usePattern,
  usePresence,
  useStatus,
  useTyping,
  useWatch,
} from "./hooks.js"
export { SluiceProvider, type SluiceProviderProps, useClient } from "./provider.js"
