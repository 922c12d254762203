// Runs the whole example on loopback: it bundles the page, makes secrets, and starts the gateway and the backend.
import { spawn } from "node:child_process"
import { randomBytes } from "node:crypto"
import { once } from "node:events"
import { existsSync } from "node:fs"
import { setTimeout as sleep } from "node:timers/promises"
import { serve } from "@hono/node-server"
import { build } from "esbuild"
import { createApp } from "./server/app.js"

process.chdir(import.meta.dirname)

function fail(message) {
  console.error(message)
  process.exit(1)
}

// A release's archive has the gateway two folders up. Elsewhere it is on the PATH.
const released = ["../../sluice", "../../sluice.exe"].find(existsSync)
const { PORT = "3000", GATEWAY_PORT = "3001", SLUICE = released ?? "sluice" } = process.env
const origin = `http://127.0.0.1:${PORT}`
const gatewayUrl = `http://127.0.0.1:${GATEWAY_PORT}`
const jwtSecret = randomBytes(32).toString("hex")
const hookSecret = `whsec_${randomBytes(32).toString("base64")}`

// In Sluice's own checkout the hooks come from their source, and must use this folder's React.
const source = "../../web/src/react/index.ts"

await build({
  absWorkingDir: import.meta.dirname,
  entryPoints: ["page/index.html", "page/style.css", "page/app.jsx"],
  outdir: "dist",
  loader: { ".html": "copy" },
  bundle: true,
  minify: true,
  jsx: "automatic",
  alias: existsSync(source) ? { "@sluice/client/react": source, react: "react" } : {},
}).catch(() => fail("If @sluice/client is missing, run: npm install path/to/sluice-client-VERSION.tgz"))

const app = createApp({ origin, gatewayUrl, jwtSecret, hookSecret })
await once(serve({ fetch: app.fetch, hostname: "127.0.0.1", port: Number(PORT) }), "listening")

const gateway = spawn(SLUICE, ["serve", "--config", "sluice.yaml"], {
  stdio: "inherit",
  env: {
    ...process.env,
    SLUICE_LISTEN: `127.0.0.1:${GATEWAY_PORT}`,
    SLUICE_ALLOWED_ORIGINS: origin,
    SLUICE_AUTHORIZE_URL: `${origin}/hooks/authorize`,
    SLUICE_WEBHOOK_URL: `${origin}/hooks/presence`,
    SLUICE_JWT_SECRET: jwtSecret,
    SLUICE_HOOK_SECRET: hookSecret,
  },
})
gateway.on("error", ({ message }) => fail(`The gateway did not start: ${message}. Set SLUICE to its path.`))
gateway.on("exit", (code) => process.exit(code ?? 1))
process.on("exit", () => gateway.kill())
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => gateway.kill(signal))

while (!(await fetch(`${gatewayUrl}/readyz`).catch(() => {}))?.ok) await sleep(50)
console.log(`The chat is at ${origin}`)
