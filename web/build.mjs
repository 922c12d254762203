// Builds dist/, which is committed and embedded in the gateway. The same sources give the same bytes.
// Name parts to build only those: `node build.mjs client`. The part `package` builds lib/ for `npm pack`.
import { execFileSync } from "node:child_process"
import { readFileSync, rmSync, writeFileSync } from "node:fs"
import { gzipSync } from "node:zlib"
import { build } from "rolldown"
import { minifySync } from "rolldown/utils"
import uglify from "uglify-js"

const CLIENT_BUDGET = 7 * 1024

/** Properties that only the client's own modules use, and that the bundle may therefore shorten. */
const INTERNAL = `breaks http mayMove moves sharedBytes
  cancel clearTyping command delay each empty enter hold interrupt members missed noteUnheard
  onEnd onInterrupt onLive onMessage onOk onPostponed onPresence onRefusal patience postpone probe receive
  renew renewed report restore resume show spend start stopAll suspend undo update view wake warned withheld
  behind heard syncing`
const internal = INTERNAL.split(/\s+/).join("|")

process.chdir(import.meta.dirname)

async function buildClient() {
  for (const file of ["src/types.ts", "src/protocol.ts"]) {
    const [, name] = readFileSync(file, "utf8").match(`\\b(${internal})\\??[:(<]`) ?? []
    if (name) throw new Error(`"${name}" is a property in ${file}: take it out of INTERNAL`)
  }
  const outfile = "dist/sluice.js"
  // Unlike esbuild, this bundler inlines the constants of other modules.
  const inlining = { optimization: { inlineConst: { mode: "all" } } }
  const { output } = await build({ input: "src/index.ts", write: false, ...inlining })
  const minified = minifySync(outfile, output[0].code, { module: true, compress: { target: "es2022" } })
  if (minified.errors.length > 0)
    throw new AggregateError(minified.errors, `${outfile} could not be minified`)
  // This one only chooses the names, and its choice compresses best.
  const properties = { regex: new RegExp(`^(${internal})$`), builtins: true, domprops: true }
  const { code, error } = uglify.minify(minified.code, {
    module: true,
    compress: false,
    mangle: { properties },
  })
  if (error) throw error
  writeFileSync(outfile, code)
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
  await parts[name]()
}
