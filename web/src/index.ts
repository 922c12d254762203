export type { ChannelData, Channels, PatternData } from "./channels.js"
export { connect } from "./client.js"
export { type ErrorCode, SluiceError } from "./error.js"
export type * from "./types.js"
