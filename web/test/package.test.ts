// The packed tarball, as a user meets it: in a new Vite and React app outside the checkout, and in Node.
import { execFile } from "node:child_process"
import {
  cpSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs"
import { createServer } from "node:http"
import { tmpdir } from "node:os"
import { dirname, join } from "node:path"
import { promisify } from "node:util"
import { build } from "esbuild"
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest"
import { launchChromium, listen, startGateway } from "./harness"

const web = join(import.meta.dirname, "..")
const app = mkdtempSync(join(tmpdir(), "sluice-app-"))

async function run(command, args, cwd = app) {
  const { stdout } = await promisify(execFile)(command, args, { cwd }).catch((error) => {
    throw new Error(error.message + error.stdout)
  })
  return stdout.trim()
}

const runNode = (source, ...flags) => run(process.execPath, [...flags, "--input-type=module", "-e", source])

const FILES = {
  "package.json": '{ "private": true, "type": "module" }',
  "index.html": '<main></main><script type="module" src="/main.tsx"></script>',
  "tsconfig.json": JSON.stringify({
    compilerOptions: { strict: true, noEmit: true, jsx: "react-jsx", module: "preserve", target: "es2022" },
    files: ["main.tsx"],
  }),
  "main.tsx": `
    import type { Message } from "@sluice/client"
    import { SluiceProvider, useChannel } from "@sluice/client/react"
    import { createRoot } from "react-dom/client"

    function Orders() {
      const orders: readonly Message<{ item: string }>[] = useChannel<{ item: string }>("orders")
      // @ts-expect-error The types are real, not any.
      useChannel<number>(null)[0]?.data.item
      return orders.map(({ data }) => data.item).join()
    }

    const { url, token } = JSON.parse(decodeURIComponent(location.hash.slice(1)))
    createRoot(document.querySelector("main")!).render(
      <SluiceProvider url={url} token={token}><Orders /></SluiceProvider>,
    )`,
}

beforeAll(async () => {
  for (const [name, text] of Object.entries(FILES)) writeFileSync(join(app, name), text)
  await run("npm", ["pack", "--pack-destination", app], web)
  const tarball = readdirSync(app).find((name) => name.endsWith(".tgz"))
  const { packages } = JSON.parse(readFileSync(join(web, "package-lock.json"), "utf8"))
  const others = ["vite", "typescript", "react", "react-dom", "@types/react", "@types/react-dom"].map(
    (name) => `${name}@${packages[`node_modules/${name}`].version}`,
  )
  await run("npm", ["install", "--prefer-offline", "--no-audit", "--no-fund", `./${tarball}`, ...others])

  cpSync(join(web, "test/user"), app, { recursive: true })
  // Linked from the checkout, where the lock file fixes all that they depend on.
  for (const name of ["vitest", "jsdom", "@testing-library/react", "react", "react-dom", "@types/react"]) {
    const link = join(app, "unit/node_modules", name)
    mkdirSync(dirname(link), { recursive: true })
    symlinkSync(join(web, "node_modules", name), link)
  }
  cpSync(join(app, "node_modules/@sluice"), join(app, "unit/node_modules/@sluice"), { recursive: true })
}, 180_000)

afterAll(() => rmSync(app, { recursive: true }))

test("a Vite and React app type-checks, and receives messages", async () => {
  await run("npm", ["exec", "--no", "tsc"])
  await run("npm", ["exec", "--no", "vite", "build"])
  const site = createServer(({ url }, response) => {
    const isScript = url.endsWith(".js")
    response.setHeader("content-type", isScript ? "text/javascript" : "text/html")
    response.end(readFileSync(join(app, "dist", isScript ? url : "index.html")))
  })
  const origin = `http://127.0.0.1:${await listen(site)}`
  const gateway = await startGateway({ flags: ["--allowed-origins", origin] })
  const browser = await launchChromium()
  onTestFinished(() => Promise.all([browser.close(), gateway.stop(), site.close()]))

  const page = await browser.newPage()
  const settings = { url: gateway.wsUrl, token: gateway.token({ subscribe: ["orders"] }) }
  await page.goto(`${origin}/#${encodeURIComponent(JSON.stringify(settings))}`)
  await expect.poll(() => gateway.publish("orders", { item: "tea" })).toEqual({ receivers: 1 })
  await expect.poll(() => page.textContent("main")).toBe("tea")
})

// One program for each file, since a declaration of Channels holds for a whole program.
test.for(["types/untyped.ts", "types/by-channel.ts", "types/declared.tsx", "unit/hooks.test.tsx"])(
  "%s type-checks",
  async (file) => {
    const options =
      "--ignoreConfig --strict --noEmit --jsx react-jsx --module nodenext --target es2022".split(" ")
    if (file.startsWith("unit")) options.push("--skipLibCheck") // Vitest's own types need Node's.
    expect(await run("npm", ["exec", "--no", "--", "tsc", ...options, file])).toBe("")
  },
)

test("the hooks run under Testing Library, on the test gateway", async () => {
  const options = "run --environment jsdom --globals --testTimeout 30000 --reporter json".split(" ")
  const report = await run(
    process.execPath,
    ["node_modules/vitest/vitest.mjs", ...options],
    join(app, "unit"),
  )
  const { numPassedTests, numTotalTests } = JSON.parse(report)
  expect(numPassedTests).toBe(numTotalTests)
  expect(numPassedTests).toBeGreaterThan(0)
})

test("the test gateway needs no React and no WebSocket, and Node exits after close", async () => {
  const source = `
    import { createRequire } from "node:module"
    import { createTestGateway } from "@sluice/client/testing"
    globalThis.WebSocket = globalThis.fetch = () => process.exit(1)
    const gateway = createTestGateway()
    gateway.connect("alice").subscribe("room", ({ data }) => console.log(data), { interval: 3_600_000 })
    await gateway.publish("room", "in memory")
    console.log(Object.keys(createRequire(import.meta.url).cache).length, "CommonJS modules")
    gateway.close()`
  expect(await runNode(source)).toBe("in memory\n0 CommonJS modules")
})

test("the test gateway stays out of an app's bundle", async () => {
  const { metafile } = await build({
    stdin: {
      contents: 'export * from "@sluice/client"; export * from "@sluice/client/react"',
      resolveDir: app,
    },
    bundle: true,
    write: false,
    metafile: true,
  })
  const files = Object.keys(metafile.inputs).join()
  expect(files).toContain("lib/client.js")
  expect(files).not.toContain("lib/testing")
})

test("rendering on a server opens nothing", async () => {
  const html = await runNode(`
    import { createElement } from "react"
    import { renderToString } from "react-dom/server"
    import * as sluice from "@sluice/client/react"
    globalThis.WebSocket = function () { process.exit(1) }
    const View = () => JSON.stringify([
      sluice.useStatus(), sluice.useChannel("a"), sluice.usePattern("a*").size, sluice.useLatest("a"),
      sluice.usePresence("a", { state: 1 }), sluice.useTyping("a").people,
    ]).replaceAll('"', "")
    console.log(renderToString(createElement(sluice.SluiceProvider, { url: "ws://127.0.0.1/ws" }, createElement(View))))`)
  expect(html).toBe("[connecting,[],0,null,[],[]]")
})

test("it works in Node, which exits after close", async () => {
  const gateway = await startGateway()
  onTestFinished(() => gateway.stop())
  const source = `
    import { connect } from "@sluice/client"
    const client = connect("${gateway.wsUrl}", { token: "${gateway.token({ admin: true })}" })
    client.subscribe("room", ({ data }) => console.log(data))
    client.typing("other", () => {}).keystroke()
    await client.publish("room", "from Node")
    await client.publish("settle", 0)
    client.close()`
  expect(await runNode(source, "--experimental-websocket")).toBe("from Node")
})
