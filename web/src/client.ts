import type { Channels } from "./channels.js"
import { createConnection } from "./connection.js"
import { guard, reporter } from "./error.js"
import { createIntents } from "./intents.js"
import { createRooms } from "./presence.js"
import { MAX_HISTORY, MAX_INTERVAL } from "./protocol.js"
import type { Kind } from "./subscription.js"
import { createSubscriptions } from "./subscriptions.js"
import type {
  Client,
  ConnectOptions,
  ErrorOptions,
  Listener,
  PresenceListener,
  Status,
  SubscribeOptions,
} from "./types.js"
import { createWatcher } from "./watch.js"

function checkCount(option: string, count: number | undefined) {
  if (count !== undefined && !(Number.isSafeInteger(count) && count >= 0)) {
    throw new RangeError(`${option} is ${count}: it must be a whole number`)
  }
}

/**
 * Connects to a gateway's `/ws`, and stays connected until `close()`.
 * The URL may be `ws:`, `wss:`, `http:`, `https:` or, in a page, relative.
 */
export function connect<Types extends object = Channels>(
  url: string | URL,
  options: ConnectOptions = {},
): Client<Types> {
  const address = new URL(new URL(url, globalThis.location?.href).href.replace(/^ws/, "http"))
  const report = reporter(options.onError)
  const reportTo = ({ onError }: ErrorOptions = {}) => (onError ? reporter(onError) : report)
  const statusListeners = new Set<(status: Status) => void>()
  const lifetime = new AbortController()

  const connection = createConnection(
    address,
    options,
    statusChanged,
    () => intents.renewed(),
    (event) => (event.type === "recheck" ? intents.renewed() : subscriptions.receive(event)),
    report,
  )
  const intents = createIntents(connection)
  const subscriptions = createSubscriptions(connection, intents)
  const rooms = createRooms(connection, intents, subscriptions.join)

  function statusChanged(status: Status) {
    intents.restore()
    if (status !== "connected")
      subscriptions.each((subscription) => subscription.interrupt(status === "closed"))
    if (status === "closed") {
      lifetime.abort()
      subscriptions.stopAll()
    }
    for (const listener of [...statusListeners]) {
      // An earlier listener may have removed this one, or changed the status again.
      if (statusListeners.has(listener) && connection.status === status) guard(report, () => listener(status))
    }
    if (status === "closed") statusListeners.clear()
  }

  function onStatus(listener: (status: Status) => void) {
    const own = (status: Status) => listener(status) // The same function may listen twice.
    statusListeners.add(own)
    return () => void statusListeners.delete(own)
  }

  function visibilityChanged() {
    subscriptions.each((subscription) => subscription.update())
    if (!document.hidden) connection.wake()
  }

  const subscriber =
    (kind: Kind) =>
    <Data>(name: string, listener: Listener<Data>, options: SubscribeOptions = {}) => {
      const { latest, interval = latest ? 0 : undefined, onGap, onSynced, resumed, history, since } = options
      // Checked here, since the gateway's refusal would hit every listener that shares the name.
      if (interval !== undefined && !(interval >= 0 && interval <= MAX_INTERVAL)) {
        throw new RangeError(`interval is ${interval}: it must be 0 to ${MAX_INTERVAL} ms`)
      }
      checkCount("history", history)
      const replayable = kind === "channel" && interval === undefined
      return subscriptions.join(kind, name, {
        report: reportTo(options),
        interval: interval && Math.ceil(interval),
        resumed: resumed || (!!since && !replayable),
        history: history && Math.min(history, MAX_HISTORY), // More would be refused, for all listeners.
        heard: history ? new Map([[name, since ?? undefined]]) : undefined,
        since: replayable && since ? `${since}` : undefined,
        onSynced,
        onMessage: listener as Listener,
        onLive: (gap) => gap && onGap?.(),
      })
    }

  const publish = (channel: string, fields: Record<string, unknown>) =>
    new Promise<{ receivers: number }>((resolve, reject) => {
      const send = () =>
        connection.send(
          { type: "publish", channel, ...fields },
          ({ receivers = 0 }) => resolve({ receivers }),
          reject,
        )
      rooms.clearTyping(channel)
      if (fields.echo === false) subscriptions.noteUnheard()
      if (connection.status !== "connecting") return send()
      // A copy, so that data which is not JSON fails now, and later changes to it are not sent.
      fields = JSON.parse(JSON.stringify(fields))
      const stop = onStatus(() => {
        stop()
        send()
      })
    })

  const untilClosed = { signal: lifetime.signal }
  globalThis.addEventListener?.("online", connection.wake, untilClosed)
  globalThis.addEventListener?.("pagehide", (event) => event.persisted && connection.suspend(), untilClosed)
  globalThis.addEventListener?.("pageshow", connection.resume, untilClosed)
  globalThis.document?.addEventListener("freeze", connection.suspend, untilClosed)
  globalThis.document?.addEventListener("resume", connection.resume, untilClosed)
  globalThis.document?.addEventListener("visibilitychange", visibilityChanged, untilClosed)

  return {
    get status() {
      return connection.status
    },
    get user() {
      return connection.user
    },
    get session() {
      return connection.session
    },
    get transport() {
      return connection.http() ? "http" : "websocket"
    },
    onStatus,
    subscribe: subscriber("channel"),
    psubscribe: subscriber("pattern"),
    watch: (channel, refetch, options) =>
      subscriptions.join("channel", channel, createWatcher(refetch, reportTo(options))),

    publish: (channel, data, { echo } = {}) => publish(channel, { data, echo }),
    delete: (channel) => publish(channel, { delete: true }),

    presence(channel, listener, options = {}) {
      const { limit, users, state } = options
      checkCount("limit", limit)
      const view = { limit, users: users?.map(String) }
      const presence = rooms.enter(channel, "", view, listener as PresenceListener, reportTo(options))
      presence.set(state)
      return presence
    },
    typing: (channel, listener, options) => rooms.typing(channel, listener, reportTo(options)),
    refresh: connection.refresh,
    close: connection.close,
  }
}
