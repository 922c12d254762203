import { createAllowance } from "./allowance.js"
import { offline, type Report, SluiceError } from "./error.js"
import {
  BACKEND_WAIT,
  CLOSE_ABNORMAL,
  CLOSE_TOO_LARGE,
  type Command,
  type GatewayEvent,
  type Limits,
  type Ok,
  type SubscriptionEvent,
} from "./protocol.js"
import { createTimer } from "./timer.js"

/** Bytes a millisecond. A large frame, which looks like silence until it is whole, gets the time that this takes. */
const SLOWEST_LINK = 4
const MAX_PATIENCE = 64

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
  pingInterval: number
  /** Commands share a frame up to this size. */
  frameBytes: number
  /** Multiplies the wait for the answer to a ping, until one has come. */
  patience: number
}

/** Runs one socket: it gathers commands into frames, pairs them with replies, and notices silence. */
export function openLink(
  socket: WebSocket,
  settings: LinkSettings,
  onEvent: (event: SubscriptionEvent) => void,
  onClose: (code: number, reason: string) => void,
  report: Report,
): Link {
  const { pingInterval } = settings
  const unanswered = new Map<
    number | undefined,
    [onOk: (reply: Ok) => void, onError: Report, bytes: number]
  >()
  const silence = createTimer()
  const limits: Limits = { frameBytes: Infinity, commandRate: 0, commandBurst: 0, byteRate: 0 }
  const { spend, delay } = createAllowance(limits)
  let outbox: [text: string, bytes: number][] = []
  /** The size of the frame that the gateway has announced. */
  let incoming = 0
  let lastId = 0
  let closed = false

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
    if (socket.readyState !== socket.OPEN) return
    const frames: string[][] = []
    let room = 0
    for (const [text, bytes] of outbox) {
      if (bytes > room) {
        frames.push([])
        room = Math.min(settings.frameBytes, limits.frameBytes) - 1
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
    const patience = socket.readyState === socket.OPEN ? settings.patience : 1
    const heldUp = unanswered.size > 0 ? BACKEND_WAIT : 0
    silence.start(timeOut, (pingInterval / 3 + underWay / SLOWEST_LINK) * patience + heldUp)
    send({ type: "ping" }, answered, ignore)
  }

  function answered() {
    settings.patience = 1
  }

  function timeOut() {
    // A link that has opened may only be slow.
    if (socket.readyState === socket.OPEN) settings.patience = Math.min(4 * settings.patience, MAX_PATIENCE)
    lose(CLOSE_ABNORMAL)
  }

  function close() {
    flush()
    closed = true
    silence.cancel()
    socket.onmessage = socket.onclose = null
    socket.onerror = ignore // Without a handler, Node's ws package throws.
    socket.close()
    for (const [, onError] of unanswered.values()) onError(offline())
    unanswered.clear()
  }

  function lose(code: number, reason = "") {
    if (code === CLOSE_TOO_LARGE) settings.frameBytes = 0 // A proxy may allow less than the gateway does.
    close()
    onClose(code, reason)
  }

  socket.onopen = () => {
    socket.onerror = ignore // A close follows, with its code.
    flush()
  }
  socket.onerror = () => lose(CLOSE_ABNORMAL) // In Node 20 and 22, no close follows a failed dial.
  socket.onclose = ({ code, reason }) => lose(code, reason)
  socket.onmessage = ({ data }) => {
    incoming = 0
    silence.start(probe, pingInterval)
    for (const event of JSON.parse(data)) if (!closed) receive(event)
  }
  silence.start(probe, pingInterval)
  return { send, delay, probe, close }
}

function ignore() {}
