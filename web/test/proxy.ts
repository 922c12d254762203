import { once } from "node:events"
import { connect, createServer } from "node:net"
import { addresses, listen } from "./harness"

const TICK = 20

/**
 * Starts a TCP proxy in front of some ports, which it takes in turn: a link that a test can break or slow down.
 * It takes all that it is sent at once, as a proxy with large buffers does. Call `stop` when done.
 */
export async function startProxy(...targetPorts) {
  /** One for each direction of each connection. */
  const pipes = new Set()
  let frozen = false
  let rate = Infinity
  let connections = 0
  let passed = 0
  let webSockets = "pass"

  function pass(pipe, bytes) {
    for (let room = bytes; room > 0 && pipe.waiting.length > 0 && !pipe.silent; ) {
      const piece = pipe.waiting.shift()
      if (piece.length > room) pipe.waiting.unshift(piece.subarray(room))
      pipe.to.write(piece.subarray(0, room))
      passed += Math.min(room, piece.length)
      room -= piece.length
    }
    if (pipe.from.destroyed && pipe.waiting.length === 0 && !pipe.silent) {
      pipe.to.end()
      pipes.delete(pipe)
    }
  }

  function forward(from, to) {
    const pipe = { from, to, waiting: [], silent: frozen }
    const passUnlessSlow = () => rate === Infinity && pass(pipe, rate)
    pipes.add(pipe)
    from.on("data", (bytes) => pipe.silent || (pipe.waiting.push(bytes) && passUnlessSlow()))
    from.on("error", () => from.destroy())
    from.on("close", passUnlessSlow)
    return pipe
  }

  const server = createServer({ noDelay: true }, (near) => {
    const port = targetPorts[connections++ % targetPorts.length]
    const far = connect({ port, host: "127.0.0.1", noDelay: true })
    near.once("data", (request) => {
      if (!/^upgrade: websocket/im.test(request)) return
      if (webSockets === "refuse") for (const socket of [near, far]) socket.destroy()
      if (webSockets === "hang") down.silent = true
      if (webSockets === "slow") {
        far.pause()
        setTimeout(() => far.resume(), 7000)
      }
      if (webSockets === "mute") far.once("data", () => (down.silent = true))
    })
    forward(near, far)
    const down = forward(far, near)
  })
  let lastTick = performance.now()
  const ticker = setInterval(() => {
    const elapsed = performance.now() - lastTick
    lastTick += elapsed
    for (const pipe of pipes) pass(pipe, Math.ceil((rate * elapsed) / 1000))
  }, TICK)

  const proxy = {
    ...addresses(await listen(server)),

    /** The bytes that it has passed on, in both directions. */
    passed: () => passed,

    /** Passes this many bytes a second, in each direction of each connection. */
    throttle(bytesPerSecond) {
      rate = bytesPerSecond
    },

    /** Passes no more bytes and no closes, on open connections for good and on new ones until `thaw`. */
    freeze() {
      frozen = true
      for (const pipe of pipes) pipe.silent = true
    },

    /** What becomes of new WebSockets: "pass", "refuse", "hang", "slow" to open, or "mute" once the handshake is through. */
    treatWebSockets(how) {
      webSockets = how
    },

    thaw() {
      frozen = false
    },

    /** Drops the open connections, so that both ends notice. */
    cut() {
      for (const { from, to } of pipes) for (const socket of [from, to]) socket.destroy()
      pipes.clear()
    },

    async stop() {
      clearInterval(ticker)
      proxy.cut()
      await once(server.close(), "close")
    },
  }
  return proxy
}
