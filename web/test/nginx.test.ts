import { execFileSync, spawn } from "node:child_process"
import { randomBytes } from "node:crypto"
import { once } from "node:events"
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import { createServer } from "node:net"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { expect, onTestFinished, test } from "vitest"
import { launchChromium, listen, startGateway } from "./harness.ts"

const CLIENTS = 8

/** Runs a program until the test ends, and returns once it has printed the text. */
async function run(folder, program, args, readyText) {
  const child = spawn(program, args, { cwd: folder, env: { PATH: `${process.env.PATH}:/usr/sbin` } })
  let log = ""
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (text) => (log += text))
  await once(child, "spawn")
  const exited = once(child, "exit")
  onTestFinished(async () => {
    child.kill()
    await exited
  })
  await expect.poll(() => log).toContain(readyText)
}

/** Runs deploy/nginx.conf with nothing changed but its addresses, and gives its URL. */
async function startNginx(folder, nodes) {
  const placeholder = createServer()
  const address = `127.0.0.1:${await listen(placeholder)}`
  const ports = nodes.map((node) => node.port)
  const site = readFileSync(join(import.meta.dirname, "../../deploy/nginx.conf"), "utf8")
    .replace(/^( *server )[\d.]+:\d+/gm, (_, directive) => `${directive}127.0.0.1:${ports.shift()}`)
    .replace("listen 443", `listen ${address}`)
  expect(ports).toEqual([])
  expect(site).toContain(address)

  const temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(
    (kind) => `${kind}_temp_path ${kind};`,
  )
  const main = `daemon off; pid pid; error_log stderr notice; events {}
    http { access_log off; ${temporary.join(" ")}\n${site} }`
  writeFileSync(join(folder, "nginx.conf"), main)
  const request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=sluice -keyout sluice.key -out sluice.crt"
  execFileSync("openssl", request.split(" "), { cwd: folder, stdio: "pipe" })

  await once(placeholder.close(), "close")
  await run(folder, "nginx", ["-e", "stderr", "-p", folder, "-c", "nginx.conf"], "start worker process")
  return `https://${address}`
}

/** Runs in the page: clients that note all they hear, and a publisher that notes what was accepted. */
async function startTraffic({ token, count }) {
  const { connect } = await new Function("return import('/sluice.js')")() // out of reach of Vitest's rewriting
  const readers = Array.from({ length: count }, () => {
    const reader = { heard: [], gaps: 0, connections: 0, errors: [] }
    const client = connect(`wss://${location.host}/ws`, {
      token,
      onError: (e) => reader.errors.push(e.message),
    })
    client.onStatus((status) => status === "connected" && reader.connections++)
    client.subscribe("orders.1", ({ data }) => reader.heard.push(data), { onGap: () => reader.gaps++ })
    return reader
  })
  window.traffic = { readers, accepted: [], refused: [], publishing: true }
  window.published = (async () => {
    for (let data = 1; traffic.publishing; data++) {
      const body = JSON.stringify({ channel: "orders.1", data })
      const headers = { authorization: `Bearer ${token}` }
      const response = await fetch("/api/publish", { method: "POST", headers, body })
      traffic[response.ok ? "accepted" : "refused"].push(data)
      await response.text()
      await new Promise((resolve) => setTimeout(resolve, 10))
    }
  })()
}

test("behind nginx, restarting both nodes in turn loses no kept message", { timeout: 120_000 }, async () => {
  const folder = mkdtempSync(join(tmpdir(), "sluice-nginx-"))
  onTestFinished(() => rmSync(folder, { recursive: true }))
  const socket = join(folder, "redis.sock")
  await run(
    folder,
    "redis-server",
    ["--port", "0", "--unixsocket", socket, "--save", ""],
    "to accept connections",
  )

  // The harness gives each node a secret of its own, so the one that they share goes second.
  const secret = randomBytes(32).toString("hex")
  const flags = ["--redis-url", `unix://${socket}`, "--redis-prefix", "shop:", "--jwt-old-secret", secret]
  const nodes = []
  while (nodes.length < 2) {
    const node = await startGateway({ flags, config: 'channels: [{ match: "orders.*", keep: 10000 }]' })
    onTestFinished(() => node.stop())
    nodes.push(node)
  }
  const url = await startNginx(folder, nodes)

  const browser = await launchChromium()
  onTestFinished(() => browser.close())
  const page = await browser.newPage({ ignoreHTTPSErrors: true })
  await page.goto(`${url}/healthz`)
  const grants = ["--backend", "--subscribe", "orders.*", "--publish", "orders.*"]
  const token = execFileSync(process.env.SLUICE, [
    "token",
    "--jwt-secret",
    secret,
    "--sub",
    "alice",
    ...grants,
  ])
  await page.evaluate(startTraffic, { token: token.toString().trim(), count: CLIENTS })

  const traffic = () => page.evaluate(() => window.traffic)
  const stats = (node) => node.api("GET", "/api/stats")
  async function everyoneHears(message) {
    const deaf = async () => (await traffic()).readers.filter(({ heard }) => !(heard.at(-1) >= message))
    await expect.poll(async () => (await deaf()).length).toBe(0)
  }
  const trafficFlows = async () => everyoneHears(((await traffic()).accepted.at(-1) ?? 0) + 20)

  await trafficFlows()
  for (const node of nodes) {
    expect((await stats(node)).sessions).toBeGreaterThan(0)
    await node.restart("SIGTERM")
    // nginx has taken the node back once it sends it publishes.
    await expect.poll(async () => (await stats(node)).messagesIn).toBeGreaterThan(0)
    await trafficFlows()
  }
  await page.evaluate(() => {
    window.traffic.publishing = false
    return window.published
  })
  await everyoneHears((await traffic()).accepted.at(-1))

  // A publish that meets a node's last moment may be refused, and yet have been delivered.
  const { readers, accepted, refused } = await traffic()
  expect(refused.length).toBeLessThanOrEqual(nodes.length)
  for (const { heard, gaps, connections, errors } of readers) {
    const sure = heard.filter((data) => !refused.includes(data))
    expect(sure).toEqual(accepted.filter((data) => data >= heard[0]))
    expect({ gaps, errors }).toEqual({ gaps: 0, errors: [] })
    expect(connections).toBeGreaterThan(1)
  }
})
