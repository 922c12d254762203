// The real parts that tests run against: the gateway, a link that can fail, and Chromium.
import { execFileSync, spawn } from "node:child_process"
import { createHmac, randomBytes } from "node:crypto"
import { once } from "node:events"
import { mkdtempSync, rmSync, writeFileSync } from "node:fs"
import { connect, createServer } from "node:net"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { setTimeout as sleep } from "node:timers/promises"
import { chromium } from "playwright-core"

/** Makes a server listen on a free loopback port, and gives the port. */
export async function listen(server) {
  await once(server.listen(0, "127.0.0.1"), "listening")
  return server.address().port
}

export async function freePort() {
  const server = createServer()
  const port = await listen(server)
  await once(server.close(), "close")
  return port
}

const addresses = (port) => ({ port, url: `http://127.0.0.1:${port}`, wsUrl: `ws://127.0.0.1:${port}/ws` })

function signToken(secret, { sub = "alice", ttl = 3600, ...sluice }) {
  const encode = (part) => Buffer.from(JSON.stringify(part)).toString("base64url")
  const iat = Math.floor(Date.now() / 1000)
  const body = `${encode({ alg: "HS256", typ: "JWT" })}.${encode({ sub, iat, exp: iat + ttl, sluice })}`
  return `${body}.${createHmac("sha256", secret).update(body).digest("base64url")}`
}

/** Starts `sluice serve` on a free loopback port. `config` is the text of a YAML file. Call `stop` when done. */
export async function startGateway({ flags = [], config = "" } = {}) {
  const address = addresses(await freePort())
  const secret = randomBytes(32).toString("hex")
  const args = ["serve", "--listen", `127.0.0.1:${address.port}`, "--jwt-secret", secret, ...flags]
  let child = null
  let log = ""

  const running = () => child.exitCode === null && child.signalCode === null
  const ready = () =>
    fetch(`${address.url}/readyz`).then(
      (response) => response.ok,
      () => false,
    )

  const gateway = {
    ...address,
    log: () => log,

    /** Takes `sub`, `ttl` in seconds, and the grants: `subscribe`, `publish`, `backend`, `admin`. */
    token: (claims = {}) => signToken(secret, claims),

    /** Calls the HTTP API as an admin, and gives the parsed answer. */
    async api(method, path, body = undefined) {
      const headers = { authorization: `Bearer ${gateway.token({ sub: "admin", admin: true })}` }
      const response = await fetch(address.url + path, { method, headers, body: JSON.stringify(body) })
      const text = await response.text()
      if (!response.ok) throw new Error(`${method} ${path}: ${response.status} ${text}`)
      return text ? JSON.parse(text) : undefined
    },

    publish: (channel, data) => gateway.api("POST", "/api/publish", { channel, data }),

    async start() {
      const folder = mkdtempSync(join(tmpdir(), "sluice-config-"))
      const file = join(folder, "sluice.yaml")
      writeFileSync(file, config)
      child = spawn(process.env.SLUICE, config ? [...args, "--config", file] : args)
      for (const stream of [child.stdout, child.stderr]) stream.on("data", (text) => (log += text))
      try {
        await once(child, "spawn")
        while (!(await ready())) {
          if (!running()) throw new Error(`the gateway did not start:\n${log}`)
          await sleep(20)
        }
      } finally {
        rmSync(folder, { recursive: true })
      }
    },

    /** The default is a crash; SIGTERM drains. */
    async stop(signal = "SIGKILL") {
      if (!running()) return
      child.kill(signal)
      await once(child, "exit")
    },

    async restart(signal = "SIGKILL") {
      await gateway.stop(signal)
      await gateway.start()
    },
  }
  await gateway.start()
  return gateway
}

/** Starts a TCP proxy in front of a port: a link that a test can break. Call `stop` when done. */
export async function startProxy(targetPort) {
  const sockets = new Set()
  const silenced = new WeakSet()
  let frozen = false

  function forward(from, to) {
    sockets.add(from)
    if (frozen) silenced.add(from)
    from.on("data", (bytes) => silenced.has(from) || to.write(bytes))
    from.on("error", () => from.destroy())
    from.on("close", () => {
      sockets.delete(from)
      if (!silenced.has(from)) to.end()
    })
  }

  const server = createServer({ noDelay: true }, (near) => {
    const far = connect({ port: targetPort, host: "127.0.0.1", noDelay: true })
    forward(near, far)
    forward(far, near)
  })

  const proxy = {
    ...addresses(await listen(server)),

    /** Passes no more bytes and no closes, on open connections for good and on new ones until `thaw`. */
    freeze() {
      frozen = true
      for (const socket of sockets) silenced.add(socket)
    },

    thaw() {
      frozen = false
    },

    /** Drops the open connections, so that both ends notice. */
    cut() {
      for (const socket of sockets) socket.destroy()
    },

    async stop() {
      proxy.cut()
      await once(server.close(), "close")
    },
  }
  return proxy
}

/** Imports a module into the page, and makes its exports globals. As text, since Vitest rewrites `import()`. */
export const importGlobals = (page, url) =>
  page.evaluate(`import(${JSON.stringify(url)}).then((module) => void Object.assign(window, module))`)

/** Launches the `chromium` on PATH, or the browser that $CHROMIUM names. */
export function launchChromium() {
  return chromium.launch({
    executablePath: process.env.CHROMIUM ?? execFileSync("which", ["chromium"], { encoding: "utf8" }).trim(),
    args: ["--disable-gpu", "--disable-quic"],
  })
}
