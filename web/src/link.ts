import { createAllowance } from "./allowance.js"
import { ignore, offline, type Report, SluiceError } from "./error.js"
import {
  BACKEND_WAIT,
  CLOSE_ABNORMAL,
  CLOSE_MOVED,
  CLOSE_NORMAL,
  CLOSE_TOO_LARGE,
  type Command,
  type GatewayEvent,
  type Limits,
  type Ok,
  type SubscriptionEvent,
} from "./protocol.js"
import { openStream, type Socket } from "./stream.js"
import { createTimer } from "./timer.js"

/** Bytes a millisecond. A large frame, which looks like silence until it is whole, gets the time that this takes. */
const SLOWEST_LINK = 4
const MAX_PATIENCE = 64
/** A WebSocket that takes longer to open is taken for blocked. */
const DIAL_PATIENCE = 5000
/** On HTTP, a WebSocket is tried this soon, and then ever less often until one has carried a link. */
const FIRST_TRIAL = 4000
const RAREST_TRIAL = 300_000
/** Safari fails on some compressed streams. Two in a row that break this soon turn compression off. */
const BREAKS_SOON = 60_000

/** Replies come as calls, not promises: an `ok` must take effect before the next event of its frame. */
export type Send = (command: Command, onOk: (reply: Ok) => void, onError: Report) => void

export interface Link {
  send: Send
  /** Positive while sending the command would eat into the allowance for the user's messages. */
  delay(command: Command): number
  /** Pings now, and gives the link up unless something arrives soon. */
  probe(): void
  /** Fails the unanswered commands. `onClose` is not called. */
  close(): void
}

/** What each link leaves to the next, so that a retry does not repeat what has just failed. */
export interface LinkSettings {
  /** Commands share a frame up to this size. */
  sharedBytes: number
  /** Multiplies the wait for the answer to a ping, until one has come. */
  patience: number
  http: boolean
  /** The transport was not chosen by the application. */
  mayMove: boolean
  /** How many trials it took to leave HTTP, until a WebSocket has carried a link. */
  moves: number
  /** Compressed WebSockets in a row that broke soon. */
  breaks: number
}

/** Runs one socket: it gathers commands into frames, pairs them with replies, and notices silence. */
export function openLink(
  url: URL,
  dialWebSocket: () => Socket,
  pingInterval: number,
  settings: LinkSettings,
  onEvent: (event: SubscriptionEvent) => void,
  onClose: (code: number, reason?: string) => void,
  report: Report,
): Link {
  const unanswered = new Map<
    number | undefined,
    [onOk: (reply: Ok) => void, onError: Report, bytes: number]
  >()
  const silence = createTimer()
  const trials = createTimer()
  const dialedAt = Date.now()
  const limits: Limits = { frameBytes: Infinity, commandRate: 0, commandBurst: 0, byteRate: 0 }
  const { spend, delay } = createAllowance(limits)
  let outbox: [text: string, bytes: number][] = []
  /** The size of the frame that the gateway has announced. */
  let incoming = 0
  let lastId = 0
  let socket: Socket
  /** A WebSocket that is tried beside an HTTP link. */
  let trial: Socket | undefined
  /** And not closed since. */
  let opened = false
  let heard = false

  const send: Send = (command, onOk, onError) => {
    const text = JSON.stringify({ ...command, id: ++lastId })
    const bytes = new TextEncoder().encode(text).length + 1 // With its comma or bracket.
    if (bytes >= limits.frameBytes) {
      return onError(
        new SluiceError("too_large", `${bytes + 1} bytes: max-message-size is ${limits.frameBytes}`),
      )
    }
    spend(command, bytes)
    unanswered.set(lastId, [onOk, onError, bytes])
    if (outbox.push([text, bytes]) === 1) queueMicrotask(flush)
  }

  function flush() {
    if (!opened) return
    const frames: string[][] = []
    let room = 0
    for (const [text, bytes] of outbox) {
      if (bytes > room) {
        frames.push([])
        room = Math.min(settings.sharedBytes, limits.frameBytes) - 1
      }
      frames.at(-1)?.push(text)
      room -= bytes
    }
    outbox = []
    for (const frame of frames) socket.send(`[${frame}]`)
  }

  function receive(event: GatewayEvent) {
    if (event.type === "large") incoming = event.bytes
    else if (event.type === "limits") Object.assign(limits, event)
    else if (event.type === "ok" || event.type === "error") {
      const [onOk, onError = report] = unanswered.get(event.id) ?? []
      unanswered.delete(event.id)
      if (event.type === "ok") onOk?.(event)
      else onError(new SluiceError(event.code, event.message))
    } else onEvent(event)
  }

  function probe() {
    let underWay = incoming
    for (const [, , bytes] of unanswered.values()) underWay += bytes
    const patience = opened ? settings.patience : 1
    const heldUp = unanswered.size > 0 ? BACKEND_WAIT : 0
    silence.start(timeOut, (pingInterval / 3 + underWay / SLOWEST_LINK) * patience + heldUp)
    send({ type: "ping" }, answered, ignore)
  }

  function answered() {
    settings.patience = 1
  }

  function timeOut() {
    // A link that has opened may only be slow.
    if (opened) settings.patience = Math.min(4 * settings.patience, MAX_PATIENCE)
    lose(CLOSE_ABNORMAL)
  }

  function close() {
    flush()
    opened = false
    silence.cancel()
    trials.cancel()
    drop(trial)
    drop(socket)
    for (const [, onError] of unanswered.values()) onError(offline())
    unanswered.clear()
  }

  function lose(code: number, reason?: string) {
    if (code === CLOSE_TOO_LARGE) settings.sharedBytes = 0 // A proxy may allow less than the gateway does.
    if (code === CLOSE_ABNORMAL && !heard && settings.mayMove) {
      // HTTP follows at once, so that it succeeds only where WebSockets are blocked, and not because an outage has ended.
      settings.http = !settings.http
      if (settings.http && !opened) {
        drop(socket)
        return dial()
      }
    }
    close()
    onClose(code, reason)
  }

  /** Only an answer shows that WebSockets work. The gateway then ends this link, after its last replies. */
  function tryWebSocket(tries: number) {
    drop(trial)
    trials.start(
      () => {
        // A slower one would be taken for blocked again as soon as the client had moved.
        trials.start(() => tryWebSocket(tries + 1), DIAL_PATIENCE)
        trial = dialWebSocket()
        trial.onerror = ignore // Without a handler, Node's ws package throws.
        trial.onopen = () => trial?.send('{"type":"ping","id":1}')
        trial.onmessage = () => {
          settings.http = false
          settings.moves = tries + 1
          socket.send("close")
        }
      },
      Math.min(FIRST_TRIAL * 4 ** tries, RAREST_TRIAL),
    )
  }

  function dial() {
    const { http, mayMove } = settings
    socket = http ? openStream(url) : dialWebSocket()
    socket.onopen = () => {
      opened = true
      socket.onerror = ignore // A close follows, with its code.
      if (mayMove && http) tryWebSocket(settings.moves)
      silence.start(probe, pingInterval)
      flush()
    }
    socket.onerror = () => lose(CLOSE_ABNORMAL) // In Node 20 and 22, no close follows a failed dial.
    socket.onclose = ({ code, reason }) => {
      if (socket.extensions) {
        settings.breaks =
          code === CLOSE_ABNORMAL && Date.now() - dialedAt < BREAKS_SOON ? settings.breaks + 1 : 0
        if (settings.breaks > 1) url.searchParams.set("compress", "false")
      }
      lose(http && code === CLOSE_NORMAL ? CLOSE_MOVED : code, reason)
    }
    socket.onmessage = ({ data }) => {
      if (!http) settings.moves = 0
      heard = true
      incoming = 0
      silence.start(probe, pingInterval)
      for (const event of JSON.parse(data)) if (opened) receive(event)
    }
    silence.start(probe, pingInterval)
    if (mayMove && !http) silence.start(timeOut, DIAL_PATIENCE)
  }

  dial()
  return { send, delay, probe, close }
}

function drop(socket?: Socket) {
  if (!socket) return
  socket.onopen = socket.onmessage = socket.onclose = socket.onerror = ignore
  socket.close()
}
