import { randomBytes } from "node:crypto"
import { createServer } from "node:http"
import { json } from "node:stream/consumers"
import { setTimeout as sleep } from "node:timers/promises"
import { listen } from "./harness"

/** Starts an `authorize-url` whose answers a test can change. `flags` join a gateway to it. Call `stop` when done. */
export async function startBackend(...channels) {
  const server = createServer(async (request, response) => {
    const { channels } = await json(request).catch(() => ({ channels: [] }))
    const allowed = channels.filter((channel) => backend.allowed.has(channel))
    await sleep(backend.delay)
    response.writeHead(backend.status, { "content-type": "application/json" })
    response.end(JSON.stringify({ subscribe: allowed, presence: allowed }))
  })
  const url = `http://127.0.0.1:${await listen(server)}`
  const backend = {
    flags: ["--authorize-url", url, "--hook-secret", `whsec_${randomBytes(32).toString("base64")}`],
    allowed: new Set(channels),
    status: 200,
    delay: 0,
    stop: () => server.close().closeAllConnections(),
  }
  return backend
}
