import { SluiceError } from "../error.js"
import type { Command, GatewayEvent, Ok } from "../protocol.js"
import { randomId } from "../random.js"
import type { Kind } from "../subscription.js"
import { createEntries } from "./entries.js"
import { type Action, allows, authorize, hasGrants, type Identity } from "./grants.js"
import { DELETION, type Hub, type Subscriber } from "./hub.js"
import {
  badRequest,
  bytesOf,
  checkName,
  checkPayload,
  createRateLimit,
  MAX_SUBSCRIPTIONS,
  MAX_USER_PATTERNS,
  MESSAGE_BYTES,
  RATES,
  STATE_BYTES,
  UNGRANTED_BYTES,
} from "./limits.js"
import { type Options, type Reader, type Subscription, subscribe } from "./subscription.js"
import type { Grants } from "./types.js"

type Confirm = (fields?: Partial<Ok> & { count?: number }) => void

export type Session = ReturnType<typeof openSession>

/** The gateway's end of one connection. It knows the commands as the client sends them, and no other forms. */
export function openSession(hub: Hub, anonymousGrants: Grants, send: (event: GatewayEvent) => void) {
  const session = randomId()
  const subscriptions = { channel: new Map<string, Subscription>(), pattern: new Map<string, Subscription>() }
  const entries = createEntries(hub, session)
  const spendCommands = createRateLimit("client-rate-limit", RATES.commandRate, RATES.commandBurst)
  let identity: Identity = { grants: anonymousGrants }
  /** What a message without an echo leaves out: this client's sessions, past and future. */
  let sender = session

  const reader: Reader = { send, hears: ({ skip }) => skip !== session && skip !== sender }
  const all = () => [...subscriptions.channel.values(), ...subscriptions.pattern.values()]
  const count = () => subscriptions.channel.size + subscriptions.pattern.size
  const subscriber: Subscriber = {
    owner: () => identity.user ?? session,
    patterns: () => [...subscriptions.pattern.keys()],
    deliver: (publication) => all().filter((each) => each.deliver(publication)).length,
    close() {
      hub.subscribers.delete(subscriber)
      for (const subscription of all()) subscription.end()
      entries.untrackWhere(() => true)
    },
  }

  function permitted(action: Action, kind: Kind, command: Command) {
    const name = checkName(kind, command[kind])
    authorize(identity, action, kind, name)
    return name
  }

  function payload(field: "data" | "state", command: Command, maxBytes: number) {
    const value = checkPayload(field, command[field], maxBytes)
    hub.byteLimitOf(subscriber.owner())(bytesOf(JSON.stringify(value)))
    return value
  }

  function greet({ client }: Command) {
    if (!client) return
    sender = `~${client}`
    send({
      type: "limits",
      frameBytes: hasGrants(identity.grants) ? MESSAGE_BYTES : UNGRANTED_BYTES,
      ...RATES,
    })
  }

  function checkRoom(kind: Kind, name: string) {
    if (count() >= MAX_SUBSCRIPTIONS) {
      const excess = `more than ${MAX_SUBSCRIPTIONS} subscriptions, which is max-subscriptions`
      throw new SluiceError("too_many", `the session would have ${excess}`)
    }
    if (kind === "channel") return
    const own = [...hub.subscribers].filter((other) => other.owner() === subscriber.owner())
    if (new Set([name, ...own.flatMap((other) => other.patterns())]).size > MAX_USER_PATTERNS) {
      const excess = `more than ${MAX_USER_PATTERNS} different patterns, which is max-user-patterns`
      throw new SluiceError("too_many", `the user would have ${excess}`)
    }
  }

  function join(kind: Kind, command: Command, confirm: Confirm) {
    const name = permitted("subscribe", kind, command)
    const old = subscriptions[kind].get(name)
    if (!old) checkRoom(kind, name)
    old?.flush()
    end(kind, name)
    const confirmJoin: Confirm = (fields) => confirm({ count: count() + 1, ...fields })
    subscriptions[kind].set(name, subscribe(hub, reader, kind, name, command as Options, confirmJoin))
  }

  function end(kind: Kind, name: string) {
    subscriptions[kind].get(name)?.end()
    subscriptions[kind].delete(name)
  }

  function leave(kind: Kind, command: Command, confirm: Confirm) {
    end(kind, checkName(kind, command[kind]))
    confirm({ count: count() })
  }

  function endUngranted() {
    for (const kind of ["channel", "pattern"] as const) {
      for (const name of subscriptions[kind].keys()) {
        if (allows(identity, "subscribe", kind, name)) continue
        end(kind, name)
        send({ type: "unsubscribed", [kind]: name, code: "forbidden" })
      }
    }
    entries.untrackWhere((channel) => !allows(identity, "presence", "channel", channel))
  }

  const commands: Record<string, (command: Command, confirm: Confirm) => void> = {
    subscribe: (command, confirm) => join("channel", command, confirm),
    psubscribe: (command, confirm) => join("pattern", command, confirm),
    unsubscribe: (command, confirm) => leave("channel", command, confirm),
    punsubscribe: (command, confirm) => leave("pattern", command, confirm),

    auth(command, confirm) {
      identity = JSON.parse(command.token as string)
      endUngranted()
      greet(command)
      confirm({ session, user: identity.user as string })
    },

    ping(command, confirm) {
      greet(command)
      confirm(command.client ? { session } : {})
    },

    publish(command, confirm) {
      if (!command.delete && command.data === undefined) throw badRequest('"data" is missing')
      const message = {
        channel: permitted("publish", "channel", command),
        ...(identity.user ? { from: identity.user } : { anonymous: true as const }),
        ...(command.delete ? DELETION : { data: payload("data", command, MESSAGE_BYTES) }),
      }
      confirm(hub.publish({ message, skip: command.echo === false ? sender : undefined }))
    },

    track(command, confirm) {
      const channel = permitted("presence", "channel", command)
      const state = payload("state", command, STATE_BYTES)
      entries.track(channel, command.key as string, identity.user, state, command.ttl as number | undefined)
      confirm()
    },

    untrack(command, confirm) {
      entries.untrack(checkName("channel", command.channel), command.key as string)
      confirm()
    },
  }

  hub.subscribers.add(subscriber)
  return {
    run(command: Command) {
      const id = command.id as number
      try {
        const execute = commands[command.type]
        if (!execute) throw badRequest(`the test gateway has no command of type "${command.type}"`)
        if (!command.type.endsWith("unsubscribe")) spendCommands(1)
        execute(command, (fields) => send({ ...fields, type: "ok", id }))
      } catch (error) {
        if (!(error instanceof SluiceError)) throw error
        send({ type: "error", id, code: error.code, message: error.message })
      }
    },

    close: subscriber.close,
  }
}
