// What the fallback's run has in the place of one gateway.
import { randomBytes } from "node:crypto"
import { startGateway, startNginx, startRedis } from "./harness"

/** Takes and gives what `startGateway` does, for two nodes behind an nginx that strips `Upgrade` and takes them in turn. */
export async function startBlocked({
  flags = [],
  config = "",
  secret = randomBytes(32).toString("hex"),
} = {}) {
  const redis = flags.includes("--redis-url") ? undefined : await startRedis()
  const options = { flags: [...flags, ...(redis?.flags ?? [])], config, secret }
  const nodes = [await startGateway(options), await startGateway(options)]
  const nginx = await startNginx(nodes, { blocking: true, tls: false })
  const onBoth = (call) => Promise.all(nodes.map(call))

  const gateway = {
    port: nginx.port,
    url: nginx.url,
    wsUrl: nginx.wsUrl,
    nodes,
    log: () => nodes.map((node) => node.log()).join(""),
    token: nodes[0].token,

    /** On a node that has a session, since `receivers` counts only the copies of the node that is asked. */
    async publish(channel, data) {
      const { sessions } = await nodes[0].api("GET", "/api/stats")
      return nodes[sessions > 0 ? 0 : 1].publish(channel, data)
    },

    /** Each node lists only its own sessions and channels. */
    async api(method, path, body = undefined) {
      if (!/^\/api\/(sessions|channels)$/.test(path)) return nodes[0].api(method, path, body)
      const answers = await onBoth((node) => node.api(method, path))
      return { items: answers.flatMap(({ items }) => items) }
    },

    reload: (config) => onBoth((node) => node.reload(config)),
    signal: (signal) => onBoth((node) => node.signal(signal)),

    /** What was kept is lost, as on a lone node. */
    async stop(signal = undefined) {
      await onBoth((node) => node.stop(signal))
      await redis?.stop()
    },
    async start() {
      await redis?.start()
      await onBoth((node) => node.start())
    },
    async restart(signal = undefined) {
      await gateway.stop(signal)
      await gateway.start()
    },
    end: () => Promise.all([gateway.stop(), nginx.stop()]),
  }
  return gateway
}
