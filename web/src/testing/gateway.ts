import type { Channels } from "../channels.js"
import { connect } from "../client.js"
import { ignore, type SluiceError } from "../error.js"
import { createBatch, SCHEDULE } from "../react/batch.js"
import type { Client, Message } from "../types.js"
import { matches } from "./glob.js"
import type { Identity } from "./grants.js"
import { createHub, DELETION } from "./hub.js"
import { checkName, checkPayload, MAX_USER_CONNECTIONS, MESSAGE_BYTES } from "./limits.js"
import { createLine, type Line } from "./line.js"
import { checkFields, checkGrants, checkRule } from "./options.js"
import { openSession } from "./session.js"
import { createTasks } from "./tasks.js"
import type { TestGateway, TestGatewayOptions } from "./types.js"

const EVERYTHING = { subscribe: ["*"], publish: ["*"] }
/** The longest timer. A clock that jumps past a ping and its deadline would make the client give up its link. */
const PING_INTERVAL = 2 ** 31 - 1

/** The tokens here come at once. One seems late only to a fake clock that jumps without running microtasks. */
const isClockJump = ({ message }: SluiceError) => message === "token() did not answer"

interface Peer {
  client: Pick<Client, "status" | "refresh" | "close">
  identity: Identity
  line: Line
}

/** A gateway in memory, for unit tests. Its clients are the real ones. Call `close` after each test. */
export function createTestGateway<Types extends object = Channels>(
  options: TestGatewayOptions = {},
): TestGateway<Types> {
  checkFields("its options", options, ["channels", "act"])
  const { channels = [], act = (callback) => callback() } = options
  const hub = createHub(channels.map(checkRule))
  const tasks = createTasks(act)
  const schedule = createBatch(tasks.post)
  const peers: Peer[] = []
  let lastStep: Promise<unknown> = Promise.resolve()
  let allBroken = false
  let closed = false

  function checkOpen() {
    if (closed) throw new Error("the test gateway is closed")
  }

  /** Steps keep their order, awaited or not. */
  function step<Result>(action: () => Result): Promise<Result> {
    checkOpen()
    const result = lastStep.then(async () => {
      await tasks.drain()
      const value = action()
      await tasks.drain()
      return value
    })
    lastStep = result.catch(ignore)
    return result
  }

  function peerOf(client: unknown) {
    const peer = peers.find((each) => each.client === client)
    if (!peer) throw new TypeError("this is not a client of this test gateway")
    return peer
  }

  async function setBroken(client: unknown, broken: boolean) {
    const only = client === undefined ? undefined : peerOf(client)
    return step(() => {
      if (!only) allBroken = broken
      for (const { line, client } of only ? [only] : peers) {
        line.setBroken(broken)
        // A refresh cuts the back-off short.
        if (!broken && client.status === "reconnecting") client.refresh().catch(ignore)
      }
    })
  }

  function checkUser(user: string | undefined) {
    if (user === undefined) return
    if (typeof user !== "string" || !user) throw new TypeError("a user is a name, or undefined for no token")
    const own = peers.filter(({ identity, client }) => identity.user === user && client.status !== "closed")
    if (own.length >= MAX_USER_CONNECTIONS) {
      throw new Error(`the test gateway does not model more than ${MAX_USER_CONNECTIONS} clients of one user`)
    }
  }

  return {
    connect(user, options = {}) {
      checkOpen()
      checkUser(user)
      checkFields("a client's options", options, ["grants", "onError"])
      const identity = { user, grants: checkGrants(user, options.grants ?? EVERYTHING) }
      const line = createLine(tasks, (send) => openSession(hub, user ? {} : identity.grants, send))
      line.setBroken(allBroken)
      const client = connect<Types>("ws://test-gateway.invalid/ws", {
        token: () => user && JSON.stringify(identity),
        onError: (error) => isClockJump(error) || (options.onError ?? console.error)(error),
        WebSocket: line.WebSocket,
        transport: "websocket",
        pingInterval: PING_INTERVAL,
      })
      peers.push({ client, identity, line })
      return Object.assign(client, { [SCHEDULE]: schedule })
    },

    async publish(channel, data, options = {}) {
      checkFields("the options of publish", options, ["exclude"])
      const message = {
        channel: checkName("channel", channel),
        data: checkPayload("data", data, MESSAGE_BYTES),
      }
      return step(() => hub.publish({ message, skip: options.exclude }))
    },

    async delete(channel) {
      const message = { channel: checkName("channel", channel), ...DELETION }
      return step(() => hub.publish({ message }))
    },

    published(pattern) {
      const wanted = ({ channel }: Message) => matches(pattern ?? "*", channel)
      return JSON.parse(JSON.stringify(hub.published.filter(wanted)))
    },

    async setGrants(client, grants) {
      const { identity } = peerOf(client)
      if (!identity.user) throw new Error("a client without a user has no token to renew")
      const checked = checkGrants(identity.user, grants)
      return step(() => {
        identity.grants = checked
        if (client.status === "connected") client.refresh().catch(ignore)
      })
    },

    disconnect: (client) => setBroken(client, true),
    reconnect: (client) => setBroken(client, false),
    settle: async () => step(ignore),

    close() {
      closed = true
      act(() => {
        for (const { client } of peers) client.close()
        hub.close()
      })
    },
  }
}
