export { createTestGateway } from "./gateway.js"
export type * from "./types.js"
