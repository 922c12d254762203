// The manual's JavaScript and TypeScript, type-checked and run against the packed package.
import { execFile } from "node:child_process"
import { mkdirSync, mkdtempSync, symlinkSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { promisify } from "node:util"
import { build, transform } from "esbuild"
import { expect } from "vitest"
import { until } from "./machine"
import { ROOT } from "./markdown"

export const SCRIPTS = ["js", "jsx", "ts", "tsx"]

/** The reader's own functions, which the examples call. Here they note their arguments. */
const CALLBACKS = "append loadSavedAnswer plot reload render scrollToEnd show showPeople showTypists".split(
  " ",
)

const FREE_NAMES = `
  declare const client: import("@sluice/client").Client
  declare const input: HTMLInputElement
  declare const token: string, storedCursor: string
  declare function fetchToken(force: boolean): Promise<string>
  declare function fetchOrder(id: number): Promise<unknown>
  ${CALLBACKS.map((name) => `declare function ${name}(...values: unknown[]): void`).join("\n")}`

const supplyingFreeNames = (values) => `
  import { connect } from "@sluice/client"
  const { url, token, storedCursor } = ${JSON.stringify(values)}
  Object.assign(window, { token, storedCursor, calls: {} })
  window.client = connect(url + "/ws", { token, transport: "websocket" })
  while (client.status !== "connected") await new Promise((resolve) => setTimeout(resolve, 10))
  window.input = document.body.appendChild(document.createElement("input"))
  window.fetchToken = async () => token
  window.fetchOrder = async (id) => ({ id })
  for (const name of ${JSON.stringify(CALLBACKS)}) {
    calls[name] = []
    window[name] = (...values) => void calls[name].push(values)
  }`

const RENDERING_EXPORTS = `
  const { createElement } = await import("react")
  const { createRoot } = await import("react-dom/client")
  const { SluiceProvider } = await import("@sluice/client/react")
  for (const component of Object.values(exported)) {
    const root = createRoot(document.body.appendChild(document.createElement("main")))
    root.render(createElement(SluiceProvider, { client }, createElement(component, { userId: "alice" })))
  }`

const execute = promisify(execFile)

/** Unpacks the tarball into a new folder, from which every other package resolves to web's own. */
export async function createApp(parent, tarball) {
  const app = join(parent, "app")
  const installed = join(app, "node_modules/@sluice/client")
  mkdirSync(installed, { recursive: true })
  symlinkSync(join(ROOT, "web/node_modules"), join(parent, "node_modules"))
  await execute("tar", ["-xzf", tarball, "-C", installed, "--strip-components", "1"])
  return app
}

/** Checks one page's blocks together, so that types which it declares hold for it alone. */
export async function checkTypes(app, blocks) {
  const folder = mkdtempSync(join(app, "types-"))
  writeFileSync(join(folder, "free-names.d.ts"), FREE_NAMES)
  for (const { file, line, language, code } of blocks) {
    writeFileSync(join(folder, file ?? `line-${line}.${language}`), code)
  }
  const compilerOptions = {
    ...{ strict: true, checkJs: true, noEmit: true, skipLibCheck: true, types: [] },
    ...{ jsx: "react-jsx", module: "preserve", moduleDetection: "force", target: "es2022" },
    paths: { "/sluice.js": ["../node_modules/@sluice/client/lib/index.d.ts"] },
  }
  writeFileSync(join(folder, "tsconfig.json"), JSON.stringify({ compilerOptions }))
  const tsc = join(ROOT, "web/node_modules/typescript/bin/tsc")
  const { stdout } = await execute(process.execPath, [tsc], { cwd: folder }).catch((error) => {
    if (!error.stdout) throw error
    return error
  })
  // JavaScript does not say what type a payload has.
  const untypedPayload = /^\S+\.jsx?\(.*type '(unknown|\{\})'/
  expect(stdout.split("\n").filter((line) => line && !untypedPayload.test(line))).toEqual([])
}

/** Opens a tab whose `faults` are all that it throws, logs as an error, or is refused. */
export async function openTab(context, url) {
  const page = await context.newPage()
  const tab = {
    page,
    faults: [],
    logs: [],
    unanswered: new Set(),
    accepted: 0,
    calls: (name) => page.evaluate((name) => calls[name], name),
  }
  page.on("pageerror", (error) => tab.faults.push(error.message))
  page.on("console", (message) => {
    if (message.location().url.endsWith("/favicon.ico")) return
    tab[message.type() === "error" ? "faults" : "logs"].push(message.text())
  })
  page.on("response", (response) => {
    if (response.ok() && response.url().includes("/sse?")) tab.accepted++
  })
  page.on("websocket", (socket) => {
    const sent = new Map()
    const each = (hear) => (frame) => [JSON.parse(frame.payload)].flat().forEach(hear)
    function hearCommand(command) {
      if (command.id === undefined || ["auth", "ping"].includes(command.type)) return
      sent.set(command.id, command)
      tab.unanswered.add(command)
    }
    function hearEvent(event) {
      if (event.type === "error") tab.faults.push(event.message)
      if (tab.unanswered.delete(sent.get(event.id))) tab.accepted++
    }
    socket.on("framesent", each(hearCommand)).on("framereceived", each(hearEvent))
    socket.on("close", () => {
      for (const command of sent.values()) tab.unanswered.delete(command)
    })
  })
  await page.goto(url)
  return tab
}

/** Runs a block in the tab, and renders the components that it exports. Returns once the gateway has answered. */
export async function runFragment(app, tab, { language, code }, values) {
  const name = join(mkdtempSync(join(app, "run-")), `fragment.${language}`)
  writeFileSync(name, `${code}\nexport {}`)
  const contents = `${supplyingFreeNames(values)}
    const exported = await import(${JSON.stringify(name)})
    ${language.endsWith("x") ? RENDERING_EXPORTS : ""}`
  const { outputFiles } = await build({
    stdin: { contents, resolveDir: app },
    ...{ bundle: true, format: "esm", jsx: "automatic", external: ["/sluice.js"] },
    ...{ write: false, logLevel: "silent" },
  })
  await tab.page.evaluate(`(async () => {\n${outputFiles[0].text}\n})()`)

  const compiled = await transform(code, { loader: language, minify: true })
  const onlyTypes = /^(import"[^"]+";)*\s*$/.test(compiled.code)
  await until(() => {
    if (onlyTypes || tab.faults.length > 0) return
    expect([...tab.unanswered]).toEqual([])
    expect(tab.accepted, "commands that the gateway accepted").toBeGreaterThan(0)
  })
  expect(tab.faults).toEqual([])
}
