// Fits the manual's text to this machine: its ports, its system, and the packages' pinned versions.
import { vi } from "vitest"
import { reservePort } from "../ports"
import { ROOT, read } from "./markdown"

const PORTS = [3000, 3001, 6379, 6380, 8000, 8080, 9464]
const ARCH = process.arch === "x64" ? "amd64" : process.arch
const { packages } = JSON.parse(read("web/package-lock.json"))
const NOT_IN_THE_LOCK = { jose: "6.3.2" }

export const TIME_TO_COMPILE = 600_000

export const until = (check, timeout = 40_000) => vi.waitFor(check, { timeout, interval: 25 })

/** Maps each of the manual's ports to a free one. */
export async function choosePorts() {
  const ports = {}
  for (const shown of PORTS) ports[shown] = await reservePort()
  return ports
}

function pinned(word) {
  if (/^[-.]/.test(word)) return word
  const version = packages[`node_modules/${word}`]?.version ?? NOT_IN_THE_LOCK[word]
  if (!version) throw new Error(`the manual installs ${word}, for which no version is pinned`)
  return `${word}@${version}`
}

/** Gives the code as it is run here. It throws if the code names a server that is not the test's own. */
export function localize(code, ports) {
  const local = code
    .replace(/(?<=127\.0\.0\.1:|-p |--port )\d+/g, (port) => ports[port] ?? port)
    .replace(/linux([-/])amd64/g, `${process.platform}$1${ARCH}`)
    .replace(/(?<=^npm install )[^&#\n]+/gm, (words) => words.replace(/\S+/g, pinned))
    .replace(/(?<= )\.\.\/sluice$/gm, `'${ROOT}'`)
  const own = Object.values(ports).map((port) => `127.0.0.1:${port}`)
  const targets = local.replace(/^allowed-origins:.*/m, "")
  for (const [url, address] of targets.matchAll(/\w+:\/\/(?:[^\s/]*@)?([\w.:-]+)/g)) {
    if (!own.includes(address)) throw new Error(`${url} is not a server that this test starts`)
  }
  return local
}
