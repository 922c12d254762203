// The real gateway behind the test gateway's interface, so that one test can run on both.
import { connect } from "../src/index.ts"
import { startGateway } from "./harness"
import { startProxy } from "./proxy"

const EVERYTHING = { subscribe: ["*"], publish: ["*"] }
const MOST_CLIENTS = 4

/** What a client without a user is granted. */
export const GUEST = { subscribe: ["public.*"], publish: ["public.*"] }

/** Starts the binary with these rules. Without `guests`, there are no anonymous grants. */
export function startWithRules(channels, guests = undefined) {
  const rules = channels.map(({ ttl, ...rule }) => ({ ...rule, ttl: ttl && `${ttl}ms` }))
  return startGateway({ config: JSON.stringify({ channels: rules, grants: { anonymous: guests } }) })
}

/** Calls the HTTP API with a token that has no `sub`, and fails with the refusal's code. */
export async function publishAsBackend(gateway, body) {
  const headers = { authorization: `Bearer ${gateway.token({ sub: "", admin: true })}` }
  const response = await fetch(`${gateway.url}/api/publish`, {
    method: "POST",
    headers,
    body: JSON.stringify(body),
  })
  const answer = await response.json()
  if (!response.ok) throw Object.assign(new Error(answer.message), answer)
  return answer
}

export async function startRealGateway({ channels = [] }, expect) {
  const gateway = await startWithRules(channels, GUEST)
  const links = await Promise.all(Array.from({ length: MOST_CLIENTS }, () => startProxy(gateway.port)))
  const peers = new Map()
  let allBroken = false

  async function settle() {
    for (const { client, broken } of peers.values()) {
      if (client.status === "closed") continue
      await expect.poll(() => client.status).toBe(broken ? "reconnecting" : "connected")
      // Replies keep their order, so this refusal follows all that came before.
      if (!broken) await expect(client.publish("", 0)).rejects.toHaveProperty("code", "bad_request")
    }
  }

  async function step(action) {
    await settle()
    const result = await action()
    await settle()
    return result
  }

  function setBroken(only, broken) {
    if (!only) allBroken = broken
    for (const link of only ? [peers.get(only).link] : links) {
      link.treatWebSockets(broken ? "refuse" : "pass")
      if (broken) link.cut()
    }
    for (const peer of only ? [peers.get(only)] : peers.values()) {
      peer.broken = broken
      if (!broken) peer.client.refresh().catch(() => {})
    }
  }

  return {
    connect(user, { grants = EVERYTHING, onError = undefined } = {}) {
      const link = links[peers.size]
      const token = () => user && gateway.token({ sub: user, ...peers.get(client).grants })
      const client = connect(link.wsUrl, { token, onError, transport: "websocket" })
      peers.set(client, { client, link, grants, broken: allBroken })
      return client
    },
    publish: (channel, data, options) => step(() => publishAsBackend(gateway, { channel, data, ...options })),
    delete: (channel) => step(() => publishAsBackend(gateway, { channel, delete: true })),
    setGrants: (client, grants) =>
      step(() => {
        peers.get(client).grants = grants
        return client.refresh()
      }),
    disconnect: (client) => step(() => setBroken(client, true)),
    reconnect: (client) => step(() => setBroken(client, false)),
    settle,
    async close() {
      for (const client of peers.keys()) client.close()
      await Promise.all([gateway, ...links].map((part) => part.stop()))
    },
  }
}
