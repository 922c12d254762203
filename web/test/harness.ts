// The real parts that tests run against: the gateway, Redis, nginx and Chromium.
import assert from "node:assert"
import { execFile, execFileSync, spawn } from "node:child_process"
import { createHmac, randomBytes } from "node:crypto"
import { once } from "node:events"
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { setTimeout as sleep } from "node:timers/promises"
import { promisify } from "node:util"
import { chromium } from "playwright-core"
import { reservePort } from "./ports.ts"

const execute = promisify(execFile)

/** In this run, WebSockets do not get through, and the client must find its own way. */
export const FALLBACK = process.env.SLUICE_TEST_FALLBACK === "1"

/** Makes a server listen on a free loopback port, and gives the port. */
export async function listen(server) {
  await once(server.listen(0, "127.0.0.1"), "listening")
  return server.address().port
}

export const addresses = (port) => ({
  port,
  url: `http://127.0.0.1:${port}`,
  wsUrl: `ws://127.0.0.1:${port}/ws`,
})

function signToken(secret, { sub = "alice", ttl = 3600, ...sluice }) {
  const encode = (part) => Buffer.from(JSON.stringify(part)).toString("base64url")
  const iat = Math.floor(Date.now() / 1000)
  const body = `${encode({ alg: "HS256", typ: "JWT" })}.${encode({ sub, iat, exp: iat + ttl, sluice })}`
  return `${body}.${createHmac("sha256", secret).update(body).digest("base64url")}`
}

/** Starts `sluice serve` on a free loopback port. `config` is the text of a YAML file. Call `stop` when done. */
export async function startGateway({
  flags = [],
  config = "",
  secret = randomBytes(32).toString("hex"),
} = {}) {
  const address = addresses(await reservePort())
  const args = ["serve", "--listen", `127.0.0.1:${address.port}`, "--jwt-secret", secret, ...flags]
  const folder = mkdtempSync(join(tmpdir(), "sluice-"))
  const file = join(folder, "sluice.yaml")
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

    async metric(name) {
      const headers = { authorization: `Bearer ${gateway.token({ admin: true })}` }
      const text = await (await fetch(`${address.url}/metrics`, { headers })).text()
      return Number(text.match(new RegExp(`^${name} (.+)$`, "m"))[1])
    },

    publish: (channel, data) => gateway.api("POST", "/api/publish", { channel, data }),

    async start() {
      mkdirSync(folder, { recursive: true })
      writeFileSync(file, config)
      child = spawn(process.env.SLUICE, config ? [...args, "--config", file] : args, { cwd: folder })
      for (const stream of [child.stdout, child.stderr]) stream.on("data", (text) => (log += text))
      await once(child, "spawn")
      while (!(await ready())) {
        if (!running()) throw new Error(`the gateway did not start:\n${log}`)
        await sleep(20)
      }
    },

    reload(config) {
      writeFileSync(file, config)
      child.kill("SIGHUP")
    },

    /** The default is a crash; SIGTERM drains. */
    async stop(signal = "SIGKILL") {
      if (!running()) return
      child.kill(signal)
      await once(child, "exit")
      rmSync(folder, { recursive: true })
    },

    signal: (signal) => child.kill(signal),

    async restart(signal = "SIGKILL") {
      await gateway.stop(signal)
      await gateway.start()
    },
  }
  await gateway.start()
  return gateway
}

/** Runs a program, and returns once it has printed the text. Gives the function that ends it. */
async function run(program, args, readyText, options = {}) {
  const child = spawn(program, args, { env: { PATH: `${process.env.PATH}:/usr/sbin` }, ...options })
  const exited = once(child, "exit")
  let log = ""
  await new Promise((resolve, reject) => {
    const hear = (text) => {
      log += text
      if (log.includes(readyText)) resolve()
    }
    for (const stream of [child.stdout, child.stderr]) stream.on("data", hear)
    exited.then(() => reject(new Error(`${program} did not start:\n${log}`)), reject)
  })
  return (signal) => {
    child.kill(signal)
    return exited
  }
}

/** Starts a Redis that saves nothing. `flags` join a gateway to it. Call `stop`, which is a crash, when done. */
export async function startRedis() {
  const folder = mkdtempSync(join(tmpdir(), "sluice-redis-"))
  const socket = join(folder, "redis.sock")
  let end = null
  const redis = {
    socket,
    flags: ["--redis-url", `unix://${socket}`, "--redis-prefix", "test:"],
    /** Runs a command, and gives what redis-cli prints. */
    cli: async (...command) => (await execute("redis-cli", ["-s", socket, ...command])).stdout.trim(),
    async start() {
      mkdirSync(folder, { recursive: true })
      const args = ["--port", "0", "--unixsocket", socket, "--save", ""]
      end = await run("redis-server", args, "to accept connections")
    },
    async stop() {
      await end("SIGKILL")
      rmSync(folder, { recursive: true, force: true })
    },
  }
  await redis.start()
  return redis
}

/**
 * Runs deploy/nginx.conf before two nodes, with nothing changed but its addresses. Call `stop` when done.
 * With `blocking` it strips `Upgrade`, and gives each request to the next node. With `path` it serves only below that.
 */
export async function startNginx(nodes, { blocking = false, tls = true, path = "" } = {}) {
  const folder = mkdtempSync(join(tmpdir(), "sluice-nginx-"))
  const port = await reservePort()
  const ports = nodes.map((node) => node.port)
  let site = readFileSync(join(import.meta.dirname, "../../deploy/nginx.conf"), "utf8")
    .replace(/^( *server )[\d.]+:\d+/gm, (_, directive) => `${directive}127.0.0.1:${ports.shift()}`)
    .replace("listen 443", `listen 127.0.0.1:${port}`)
  assert(ports.length === 0 && site.includes(`:${port}`), "deploy/nginx.conf has changed its shape")
  function change(pattern, replacement) {
    assert.match(site, pattern, "deploy/nginx.conf has changed its shape")
    site = site.replace(pattern, replacement)
  }
  if (blocking) {
    change(/(Upgrade +)\$http_upgrade/, '$1""')
    change(/least_conn;/, "")
    change(/fail_timeout=\w+/g, "max_fails=0") // or a restart would last seconds longer than on a lone node
  }
  if (path)
    change(/^server \{/m, (line) => `${line} if ($uri !~ ^${path}/) { return 404; } rewrite ^${path}(.*) $1;`)
  if (!tls) change(/ ssl http2|ssl_certificate.*/g, "")

  const temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(
    (kind) => `${kind}_temp_path ${kind};`,
  )
  const main = `daemon off; pid pid; error_log stderr notice; events {}
    http { access_log off; ${temporary.join(" ")}\n${site} }`
  writeFileSync(join(folder, "nginx.conf"), main)
  const request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=sluice -keyout sluice.key -out sluice.crt"
  // This can take seconds, in which the proxies of other tests must go on passing bytes.
  if (tls) await execute("openssl", request.split(" "), { cwd: folder })

  const args = ["-e", "stderr", "-p", folder, "-c", "nginx.conf"]
  const end = await run("nginx", args, "start worker process", { cwd: folder })
  return {
    ...addresses(port),
    async stop() {
      await end("SIGTERM")
      rmSync(folder, { recursive: true })
    },
  }
}

/** Imports a module into the page, and makes its exports globals. As text, since Vitest rewrites `import()`. */
export const importGlobals = (page, url) =>
  page.evaluate(`import(${JSON.stringify(url)}).then((module) => void Object.assign(window, module))`)

/** Launches the `chromium` on PATH, or the browser that $CHROMIUM names. */
export function launchChromium(options = {}) {
  return chromium.launch({
    ...options,
    executablePath: process.env.CHROMIUM ?? execFileSync("which", ["chromium"], { encoding: "utf8" }).trim(),
    args: ["--disable-gpu", "--disable-quic"],
  })
}

/** Launches the Firefox on PATH, or the one that $FIREFOX names. Playwright cannot drive it. */
export async function launchFirefox() {
  const { default: puppeteer } = await import("puppeteer-core")
  const find = ["-c", "command -v firefox-esr || command -v firefox"]
  const executablePath = process.env.FIREFOX ?? execFileSync("sh", find, { encoding: "utf8" }).trim()
  return puppeteer.launch({ browser: "firefox", executablePath, timeout: 100_000 })
}
