import { callbackFailed, offline, type Report, SluiceError } from "./error.js"
import { type Link, openLink, type Send } from "./link.js"
import {
  CLOSE_ABNORMAL,
  CLOSE_BY_OPERATOR,
  CLOSE_EXPIRED,
  CLOSE_TOO_MANY,
  CLOSE_UNAUTHORIZED,
  type Command,
  FRAME_BYTES,
  type Ok,
  REPORTED_CLOSES,
  type SubscriptionEvent,
} from "./protocol.js"
import { randomId } from "./random.js"
import type { Socket } from "./stream.js"
import { backoff, createTimer } from "./timer.js"
import type { ConnectOptions, Status, Token } from "./types.js"

const TOKEN_PATIENCE = 30_000
/** Failing to connect for less than this is a restart or a tunnel, and no news. */
const UNREACHABLE_AFTER = 10_000
/** A link that ends sooner does not reset the back-off, or a gateway that accepts and closes would be hammered. */
const STABLE_AFTER = 5000
/** Timers overflow at 25 days, and then fire at once. */
const LONGEST_WAIT = 86_400_000

export interface Connection {
  status: Status
  user: string | undefined
  session?: string | undefined
  /** Whether the link, or the attempt at one, is over HTTP. */
  http(): boolean
  /** Fails with `offline` unless connected. */
  send: Send
  /** For how many milliseconds a command that can wait should. */
  delay(command: Command): number
  refresh(): Promise<void>
  /** The page is about to stand still. It must not be taken for present meanwhile. */
  suspend(): void
  resume(): void
  /** The network is back, or the tab is visible again. */
  wake(): void
  close(): void
}

/** Keeps one authenticated link alive. Connecting, retrying and renewing are the same step, on one timer. */
export function createConnection(
  url: URL,
  { token: source, pingInterval = 15_000, transport, WebSocket = globalThis.WebSocket }: ConnectOptions,
  onStatus: (status: Status) => void,
  onRenewal: () => void,
  onEvent: (event: SubscriptionEvent) => void,
  report: Report,
): Connection {
  const timer = createTimer()
  const outage = createTimer()
  /** By this id the gateway knows what the client published without an echo in its earlier sessions. */
  const client = randomId()
  const settings = {
    sharedBytes: FRAME_BYTES,
    patience: 1,
    moves: 0,
    breaks: 0,
    http: transport ? transport === "http" : !WebSocket,
    mayMove: !transport && !!WebSocket,
  }
  const dialWebSocket = () => new WebSocket(url.href.replace(/^http/, "ws"), "sluice.batch") as Socket
  const refreshes: [resolve: () => void, reject: Report][] = []
  let link: Link | undefined
  /** Whatever schedules the next attempt raises this, and so disowns the attempt under way. */
  let turn = 0
  let dueAt = Infinity
  let connectedAt = 0
  /** When the last token was sent, and how long after that the next is due. */
  let sentAt = 0
  let renewEvery = LONGEST_WAIT
  let failures = 0
  let force = false
  /** No token has been sent on the link. `user` cannot tell: a reply may be on its way, or the `sub` empty. */
  let anonymous = true
  /** The first user who signed in. The subscriptions and presence are theirs. */
  let owner: string | undefined
  let unreachable = false
  let suspended = false

  function schedule(delay: number) {
    turn++
    dueAt = Date.now() + delay
    timer.start(attempt, delay)
  }

  async function attempt() {
    const myTurn = ++turn
    const unlessDisowned =
      <Value>(callback: (value: Value) => void) =>
      (value: Value) => {
        if (turn === myTurn) callback(value)
      }
    const fail = unlessDisowned(failed)
    dueAt = Infinity
    suspended = false
    timer.start(() => fail(new SluiceError("callback", "token() did not answer")), TOKEN_PATIENCE)

    let token: Token
    try {
      token = await (typeof source === "function" ? source({ force }) : source)
    } catch (cause) {
      return fail(callbackFailed("token()", cause))
    }
    if (turn !== myTurn) return
    timer.cancel()
    force = false

    // A session cannot shed its user, and what it tracked without one would stay anonymous.
    if (link && anonymous !== !token) hangUp("reconnecting")
    anonymous = !token
    if (turn !== myTurn) return // A status listener has closed the client.
    try {
      link ??= openLink(url, dialWebSocket, pingInterval, settings, onEvent, lost, report)
    } catch (cause) {
      return fail(callbackFailed("new WebSocket()", cause))
    }
    sentAt = Date.now()
    // The reply may wait behind a backlog for longer than the token lives.
    if (token && connection.status === "connected") timer.start(attempt, renewEvery)
    link.send(
      token ? { type: "auth", token, client } : { type: "ping", client },
      unlessDisowned(accepted),
      (error) => {
        if (error.code !== "offline") fail(error) // The close code decides, in `lost`.
      },
    )
  }

  function accepted({ user, session, expiresIn }: Ok) {
    owner ??= user
    if (user !== undefined && user !== owner) {
      const error = new SluiceError("unauthorized", "the token is another user's: connect anew")
      rejectRefreshes(error)
      close()
      return report(error)
    }
    setUnreachable(false)
    connection.user = user
    connection.session = session
    // A cached token comes back with less time left each round, and the floor ends that series.
    renewEvery = Math.max(1000, Math.min((expiresIn ?? Infinity) * 750, LONGEST_WAIT))
    if (expiresIn !== undefined) schedule(sentAt + renewEvery - Date.now())
    for (const [resolve] of refreshes.splice(0)) resolve()
    if (connection.status === "connected") {
      failures = 0
      onRenewal()
    } else {
      connectedAt = Date.now()
      setStatus("connected")
      // The answer comes after all that was missed, and ends the need for patience.
      if (settings.patience > 1) link?.probe()
    }
  }

  function failed(error: SluiceError) {
    force ||= error.code === "unauthorized" || error.code === "forbidden"
    schedule(backoff(failures++))
    rejectRefreshes(error)
    if (connection.status === "connecting") setStatus("reconnecting")
    report(error)
  }

  function lost(code: number, reason?: string) {
    const stable = connection.status === "connected" && Date.now() - connectedAt > STABLE_AFTER
    if (stable && code !== CLOSE_UNAUTHORIZED) failures = 0
    force ||= code === CLOSE_UNAUTHORIZED || code === CLOSE_EXPIRED
    setUnreachable(code === CLOSE_ABNORMAL && connection.status !== "connected")
    // CLOSE_MOVED is 0, and needs no wait.
    schedule(code === CLOSE_TOO_MANY ? 30_000 * (1 + Math.random()) : code && backoff(failures++))
    rejectRefreshes(offline())
    if (code === CLOSE_BY_OPERATOR) close()
    else hangUp("reconnecting")
    if (REPORTED_CLOSES.includes(code))
      report(new SluiceError("closed", `closed by the gateway: ${code} ${reason}`))
  }

  function setUnreachable(now: boolean) {
    // A page is not told why a handshake failed.
    const complain = () =>
      report(new SluiceError("offline", "cannot reach the gateway: check the URL and its allowed-origins"))
    if (!now) outage.cancel()
    else if (!unreachable) outage.start(complain, UNREACHABLE_AFTER)
    unreachable = now
  }

  function hangUp(status: Status) {
    link?.close()
    link = connection.session = undefined
    setStatus(status)
  }

  function stop(status: Status) {
    turn++
    timer.cancel()
    setUnreachable(false)
    rejectRefreshes(offline())
    hangUp(status)
  }

  function close() {
    source = connection.user = undefined
    stop("closed")
  }

  function rejectRefreshes(error: SluiceError) {
    for (const [, reject] of refreshes.splice(0)) reject(error)
  }

  function setStatus(status: Status) {
    if (connection.status === status) return
    connection.status = status
    onStatus(status)
  }

  const connection: Connection = {
    status: "connecting",
    user: undefined,
    http: () => settings.http,
    send(command, onOk, onError) {
      if (connection.status === "connected") link?.send(command, onOk, onError)
      else onError(offline())
    },
    delay: (command) => link?.delay(command) ?? 0,
    suspend() {
      suspended = true
      stop("reconnecting")
    },
    resume: () => suspended && attempt(),
    refresh: () =>
      new Promise((resolve, reject) => {
        if (connection.status === "closed") throw offline()
        refreshes.push([resolve, reject])
        force = true
        attempt()
      }),
    wake() {
      if (connection.status === "reconnecting") {
        hangUp("reconnecting")
        attempt()
      } else {
        link?.probe()
        // Timers stand still while a machine sleeps. Only the time that has passed is read off the clock.
        if (Date.now() >= dueAt) attempt()
      }
    },
    close,
  }
  // Not at once, so that token() may refer to the client, and a client closed in the same tick asks for nothing.
  queueMicrotask(() => turn === 0 && attempt())
  return connection
}
