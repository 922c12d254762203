// Builds dist/, which is committed and embedded in the gateway. The same sources give the same bytes.
// Name parts to build only those: `node build.mjs client`. The part `package` builds lib/ for `npm pack`.
import { execFileSync } from "node:child_process"
import { readFileSync, rmSync } from "node:fs"
import { gzipSync } from "node:zlib"
import { buildSync } from "esbuild"

const CLIENT_BUDGET = 7000

process.chdir(import.meta.dirname)

function buildClient() {
  const outfile = "dist/sluice.js"
  buildSync({
    entryPoints: ["src/index.ts"],
    outfile,
    bundle: true,
    minify: true,
    format: "esm",
    target: "es2022",
  })
  const size = gzipSync(readFileSync(outfile)).length
  console.log(`${outfile}: ${size} of ${CLIENT_BUDGET} bytes, gzipped`)
  if (size > CLIENT_BUDGET) throw new Error(`${outfile} is ${size - CLIENT_BUDGET} bytes over its budget`)
}

function rebuild(folder, ...script) {
  rmSync(folder, { recursive: true, force: true })
  execFileSync(process.execPath, script, { stdio: "inherit" })
}

const parts = {
  client: buildClient,
  console: () => rebuild("dist/console", "console/build.mjs"),
  demos: () => rebuild("dist/demos", "demos/build.mjs"),
  package: () => rebuild("lib", "node_modules/typescript/bin/tsc", "-p", "tsconfig.package.json"),
}

const named = process.argv.slice(2)
for (const name of named.length > 0 ? named : ["client", "console", "demos"]) {
  if (!Object.hasOwn(parts, name))
    throw new Error(`unknown part "${name}": use ${Object.keys(parts).join(", ")}`)
  parts[name]()
}
