import { ignore } from "./error.js"
import { CLOSE_ABNORMAL } from "./protocol.js"
import { backoff } from "./timer.js"

/** As much of a WebSocket as a link uses. */
export interface Socket {
  extensions?: string
  onopen: () => void
  onmessage: (event: { data: string }) => void
  onclose: (event: { code: number; reason?: string }) => void
  onerror: () => void
  send(frame: string): void
  close(): void
}

/** What one POST carries. It ends on a whole character, and takes seconds on the slowest link. */
const PIECE = /.{0,32000}/su
/** A POST may go out on a connection that has died. It gets this long, a millisecond for each character, and more on each try. */
const POST_PATIENCE = 3000
/** After `close`, the last commands have this long to arrive. */
const LINGER = 1000

/** Stands in for a WebSocket: events come in one endless response, and commands go up in numbered POSTs. */
export function openStream(url: URL): Socket {
  const lifetime = new AbortController()
  const abort = () => lifetime.abort()
  const post = (body: string | null, signal: AbortSignal) => fetch(url, { method: "POST", body, signal })
  const postPiece = (body: string, tries: number) =>
    post(body, AbortSignal.timeout((POST_PATIENCE + body.length) * tries)).catch(ignore)
  /** The secret that lets a POST speak for the session, while there is one. */
  let handle = ""
  let unsent = ""
  let count = 0
  let posting = false

  function nextBody() {
    const [piece] = PIECE.exec(unsent) as RegExpExecArray
    unsent = unsent.slice(piece.length)
    return `${handle} ${count++}\n${piece}`
  }

  async function send(line: string) {
    unsent += `${line}\n`
    while (!posting && unsent && handle) {
      posting = true
      // The gateway runs each number once, so repeating is safe. No refusal ends the link: the stream or its silence does.
      for (let body = nextBody(), tries = 1; !(await postPiece(body, tries))?.ok && handle; tries++) {
        await new Promise((resolve) => setTimeout(resolve, backoff(tries - 5)))
      }
      posting = false
    }
  }

  async function read() {
    const reader = ((await post(null, lifetime.signal)).body as ReadableStream)
      .pipeThrough(new TextDecoderStream())
      .getReader()
    for (let rest = ""; ; ) {
      const { value } = await reader.read()
      if (!value) return
      const lines = value.split("\n")
      lines[0] = rest + lines[0]
      rest = lines.pop() as string
      for (const line of lines) {
        const [, data] = /^data: (.+)/s.exec(line) ?? []
        if (!data) continue // As in all of a refusal, or of a captive portal's page.
        if (data[0] === "[") socket.onmessage({ data })
        else if (data[0] === "{") return JSON.parse(data)
        else if (count)
          send(data) // A ping or a mark.
        else {
          handle = data
          socket.onopen()
        }
      }
    }
  }

  // Its link sets the handlers.
  const socket = {
    send: send as Socket["send"],
    close() {
      if (handle) {
        unsent += "close\n"
        postPiece(nextBody(), 1)
      }
      // A page that still reads a response cannot enter the back-forward cache.
      if (handle && posting) setTimeout(abort, LINGER)
      else abort()
      handle = ""
    },
  } as Socket
  read()
    .catch(ignore)
    .then((end = { code: CLOSE_ABNORMAL }) => {
      handle = ""
      socket.onclose(end)
    })
  return socket
}
