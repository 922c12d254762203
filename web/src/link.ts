import { offline, type Report, SluiceError } from "./error.js"
import type { Command, GatewayEvent, Ok, SubscriptionEvent } from "./protocol.js"
import { createTimer } from "./timer.js"

/** Replies come as calls, not promises: an `ok` must take effect before the next event of its frame. */
export type Send = (command: Command, onOk: (reply: Ok) => void, onError: Report) => void

export interface Link {
  send: Send
  /** Pings now, and gives the link up unless something arrives soon. */
  probe(): void
  /** Fails the unanswered commands. `onClose` is not called. */
  close(): void
}

/** Runs one socket: it gathers commands into frames, pairs them with replies, and notices silence. */
export function openLink(
  socket: WebSocket,
  pingInterval: number,
  frameBytes: number,
  onEvent: (event: SubscriptionEvent) => void,
  onClose: (code: number, reason: string) => void,
  report: Report,
): Link {
  const unanswered = new Map<number | undefined, [onOk: (reply: Ok) => void, onError: Report]>()
  const silence = createTimer()
  let outbox: string[] = []
  let lastId = 0
  let closed = false

  const send: Send = (command, onOk, onError) => {
    if (outbox.push(JSON.stringify({ ...command, id: ++lastId })) === 1) queueMicrotask(flush)
    unanswered.set(lastId, [onOk, onError])
  }

  function flush() {
    if (socket.readyState !== socket.OPEN) return
    const encoder = new TextEncoder()
    const frames: string[][] = []
    let room = 0
    for (const text of outbox) {
      const bytes = encoder.encode(text).length + 1
      if (bytes > room) {
        frames.push([])
        room = frameBytes - 1
      }
      frames.at(-1)?.push(text)
      room -= bytes
    }
    outbox = []
    for (const frame of frames) socket.send(`[${frame}]`)
  }

  function receive(event: GatewayEvent) {
    if (event.type !== "ok" && event.type !== "error") return onEvent(event)
    const [onOk, onError = report] = unanswered.get(event.id) ?? []
    unanswered.delete(event.id)
    if (event.type === "ok") onOk?.(event)
    else onError(new SluiceError(event.code, event.message))
  }

  function probe() {
    send({ type: "ping" }, ignore, ignore)
    silence.start(() => lose(1006, ""), pingInterval / 3)
  }

  function close() {
    flush()
    closed = true
    silence.cancel()
    socket.onmessage = socket.onclose = null
    socket.close()
    for (const [, onError] of unanswered.values()) onError(offline())
    unanswered.clear()
  }

  function lose(code: number, reason: string) {
    close()
    onClose(code, reason)
  }

  socket.onopen = flush
  socket.onerror = ignore // A close follows. Without a handler, Node's ws package throws.
  socket.onclose = ({ code, reason }) => lose(code, reason)
  socket.onmessage = ({ data }) => {
    silence.start(probe, pingInterval)
    for (const event of JSON.parse(data)) if (!closed) receive(event)
  }
  silence.start(probe, pingInterval)
  return { send, probe, close }
}

function ignore() {}
