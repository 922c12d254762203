// The gateways and the page of the model test.
import { randomBytes } from "node:crypto"
import { join } from "node:path"
import { setTimeout as sleep } from "node:timers/promises"
import { runInNewContext } from "node:vm"
import { buildSync } from "esbuild"
import { Redis } from "ioredis"
import { FALLBACK, startGateway, startNginx, startRedis } from "./harness"
import { startProxy } from "./proxy"

/** The page's clock runs this many times faster, so that its back-off and its patience take moments. */
const SPEED = 25

const clientScript = buildSync({
  entryPoints: [join(import.meta.dirname, "../dist/sluice.js")],
  bundle: true,
  globalName: "sluice",
  write: false,
}).outputFiles[0].text

/** Starts one gateway, or two on a Redis, behind a link that takes them in turn. */
export async function startDeployment(clustered, config, moreFlags) {
  const redis = clustered ? await startRedis() : undefined
  const secret = randomBytes(32).toString("hex")
  const flags = ["--drain", "50ms", ...moreFlags, ...(redis?.flags ?? [])]
  const nodes = []
  while (nodes.length < (clustered ? 2 : 1)) nodes.push(await startGateway({ flags, config, secret }))
  const nginx = FALLBACK ? [await startNginx([nodes[0], nodes.at(-1)], { blocking: true, tls: false })] : []
  const link = await startProxy(...(FALLBACK ? nginx : nodes).map(({ port }) => port))
  // It must not send again what may have arrived.
  const once = { enableOfflineQueue: false, autoResendUnfulfilledCommands: false, commandTimeout: 2000 }
  const backend = redis && new Redis(redis.socket, once).on("error", () => {})
  let turn = 0

  return {
    nodes,
    link,
    publish: (channel, data) => nodes[turn++ % nodes.length].publish(channel, data),
    async remove(channel, sub) {
      const node = nodes[turn++ % nodes.length]
      const headers = { authorization: `Bearer ${node.token({ sub, backend: true, publish: ["*"] })}` }
      const body = JSON.stringify({ channel, delete: true })
      const response = await fetch(`${node.url}/api/publish`, { method: "POST", headers, body })
      if (!response.ok) throw new Error(await response.text())
    },
    /** Tries until it is taken, as a backend must. */
    async recheck() {
      while (!(await nodes[0].api("POST", "/api/recheck", { sub: "alice" }).catch(() => {}))) await sleep(50)
    },
    publishToRedis: (channel, data) => backend.publish(`test:${channel}`, JSON.stringify(data)),
    dropRedisLinks: () => backend.client("KILL", "TYPE", "pubsub").catch(() => {}),
    async restartRedis() {
      await redis.stop()
      await redis.start()
    },
    async stop() {
      backend?.disconnect()
      await Promise.all([link, ...nginx, ...nodes].map((part) => part.stop()))
      await redis?.stop()
    },
  }
}

/** Runs the built client in a context of its own, whose document the test can hide and freeze. */
export function openPage({ link, nodes }, grants) {
  const document = Object.assign(new EventTarget(), { hidden: false })
  const now = () => performance.now() * SPEED
  const { connect } = runInNewContext(`${clientScript}; sluice`, {
    ...{ AbortController, clearTimeout, console, document, queueMicrotask, TextEncoder, URL, WebSocket },
    ...{ AbortSignal, fetch, TextDecoderStream },
    setTimeout: (callback, delay) => setTimeout(callback, delay / SPEED),
    performance: { now },
    Date: { now },
  })
  const errors = []
  const token = () => nodes[0].token(grants)
  const dispatch = (type) => document.dispatchEvent(new Event(type))
  return {
    client: connect(link.wsUrl, { token, onError: (error) => errors.push(error) }),
    errors,
    dispatch,
    setHidden(hidden) {
      document.hidden = hidden
      dispatch("visibilitychange")
    },
  }
}
