// A reader's terminals: real bash, whose commands share their variables and their folder.
import { spawn } from "node:child_process"
import { once } from "node:events"
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { dirname, join } from "node:path"
import { expect } from "vitest"
import { isFree } from "../ports"
import { choosePorts, localize, TIME_TO_COMPILE, until } from "./machine"
import { commandsOf, patternOf } from "./markdown"

export const GATEWAY = /\b(sluice serve|go run)\b/
/** The commands that keep running, and for a server the port that it opens. */
const LASTING = [
  [GATEWAY, 8080],
  [/\bnpm start\b/, 3000],
  [/^redis-server/, 6379],
  [/esbuild.*--serve=/, 8000],
  [/^(sluice sub|curl -N) /],
]
/** Shown output which says that the command fails. */
const REFUSAL = /^sluice: |"code":|^Not connected/

function environment(home, ports) {
  const inherited = Object.entries(process.env).filter(([name]) => !/^(SLUICE|VITEST|NODE_ENV)/.test(name))
  const path = process.env.PATH.split(":").filter((folder) => !folder.includes("node_modules"))
  return {
    ...Object.fromEntries(inherited),
    PATH: [dirname(process.env.SLUICE), ...path].join(":"),
    TMPDIR: home,
    SLUICE_LISTEN: `127.0.0.1:${ports[8080]}`,
    SLUICE_URL: `http://127.0.0.1:${ports[8080]}`,
    PORT: ports[3000], // these two are for examples/chat
    GATEWAY_PORT: ports[3001],
    npm_config_prefer_offline: "true",
    npm_config_audit: "false",
    npm_config_fund: "false",
    npm_config_update_notifier: "false",
    npm_config_yes: "false",
  }
}

/** Starts in an empty `folder`. Call `close` when done. */
export async function openShell() {
  const home = mkdtempSync(join(tmpdir(), "sluice-manual-"))
  const [folder, state] = [join(home, "work"), join(home, "state.sh")]
  mkdirSync(folder)
  writeFileSync(join(folder, "package.json"), "{}") // or npm would look for a project further up
  writeFileSync(state, "")
  const ports = await choosePorts()
  const variables = new Set(["PWD"])
  const jobs = new Set()
  const servers = {}

  function start(command, { lasting }) {
    for (const [, name] of command.matchAll(/^(\w+)=/gm)) variables.add(name)
    // Closing stdin ends the whole process group, so nothing outlives even a test that is killed.
    const script = `(read -r; kill -KILL 0) <&0 &>/dev/null &
      curl() { command curl --silent --show-error --fail-with-body "$@"; }
      redis-cli() { command redis-cli -e -p ${ports[6379]} "$@"; }
      make() { command make -o web/node_modules "$@"; }
      save() { { export -p; declare -p ${[...variables].join(" ")} 2>/dev/null || :; } >'${state}'; }
      source '${state}'; cd "$PWD"; ${lasting ? "" : "trap save EXIT"}
      set -Eeuo pipefail; trap '((BASH_SUBSHELL == 0)) || kill $$' ERR # or export would hide a failure
      ${command}`
    const child = spawn("bash", ["-c", script], {
      cwd: folder,
      env: environment(home, ports),
      detached: true,
    })
    const job = { command, output: "", status: undefined }
    for (const stream of [child.stdout, child.stderr]) {
      stream.setEncoding("utf8").on("data", (text) => (job.output += text))
    }
    job.ended = once(child, "close").then(([code, signal]) => {
      job.status = code ?? signal
    })
    job.stop = () => {
      jobs.delete(job)
      child.stdin.destroy()
      return job.ended
    }
    jobs.add(job)
    return job
  }

  const expectRunning = ({ command, output, status }) =>
    expect(status, `${command} has ended:\n${output}\n`).toBeUndefined()

  const stopAll = () => Promise.all([...jobs].map((job) => job.stop()))

  async function serve(command, port) {
    await servers[port]?.stop()
    await until(async () => expect(await isFree(ports[port])).toBe(true))
    const job = start(command, { lasting: true })
    servers[port] = job
    async function expectReady() {
      if (job.status !== undefined) return
      if (port === 6379) return expect(job.output).toContain("Ready to accept connections")
      const { status } = await fetch(`http://127.0.0.1:${ports[port]}/readyz`)
      expect(status, `${command} is not ready:\n${job.output}\n`).not.toBe(503)
    }
    await until(expectReady, command.includes("go run") ? TIME_TO_COMPILE : undefined)
    return job
  }

  async function runCommand(command, shown) {
    const expectShown = ({ output }) => {
      for (const line of shown) expect(output, command).toMatch(patternOf(line))
    }
    const [lasting, port] = LASTING.find(([pattern]) => pattern.test(command)) ?? []
    if (lasting) {
      const job = port ? await serve(command.replace(/ &$/, ""), port) : start(command, { lasting })
      await until(() => job.status === undefined && expectShown(job))
      expectRunning(job)
      return job
    }
    const job = start(command, { lasting })
    await job.ended
    jobs.delete(job)
    const refused = shown.some((line) => REFUSAL.test(line))
    expect(job.status !== 0, `${command} exited with ${job.status}:\n${job.output}\n`).toBe(refused)
    expectShown(job)
    return job
  }

  return {
    folder,
    ports,
    url: `http://127.0.0.1:${ports[8080]}`,
    localize: (code) => localize(code, ports),
    hasGateway: () => 8080 in servers,
    write: (name, text) => writeFileSync(join(folder, name), text),

    /** Runs a `sh` block, and gives its last command, whose `output` grows if it keeps running. */
    async run(code) {
      let job = null
      for (const { command, shown } of commandsOf(localize(code, ports)))
        job = await runCommand(command, shown)
      return job
    },

    expectAllRunning: () => jobs.forEach(expectRunning),
    stopAll,

    async close() {
      await stopAll()
      rmSync(home, { recursive: true, maxRetries: 5 })
    },
  }
}
