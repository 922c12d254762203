// Runs the code blocks of README.md and docs/. A page is one sitting in an empty folder, with `sluice` on PATH.
//
//   sh                 Runs in bash, and must succeed. `# → text` is output that must appear.
//   js, jsx, ts, tsx   Is type-checked, and runs in Chromium. fragments.ts supplies its free names.
//   yaml               Must pass `sluice check`.
//   json               Has a command on each line, which the gateway must accept.
//   `// main.js`       As a first line, makes the block that file.
//   `// from PATH`     Makes it an excerpt of that file in the repository.
//
// A page that starts no gateway gets `sluice serve --dev`, and a later gateway replaces the earlier.
// Any other block fails until it has a step in pages.ts.
import { copyFileSync, cpSync, readdirSync, symlinkSync } from "node:fs"
import { dirname, join, relative } from "node:path"
import { afterAll, beforeAll, expect, test } from "vitest"
import { launchChromium } from "../harness"
import { checkTypes, createApp, SCRIPTS } from "./fragments"
import { TIME_TO_COMPILE } from "./machine"
import { blocksOf, PAGES, ROOT } from "./markdown"
import { SCENARIOS } from "./pages"
import { createReader } from "./reader"
import { openShell } from "./shell"

const GENERATED = /^(\.git|bin|dist|web\/lib|examples\/chat\/dist|.*node_modules)$/
let [checkout, release, app, browser] = [null, "", "", null]

// In a copy, since packing rewrites web/lib, which package.test.ts may be packing too.
beforeAll(async () => {
  checkout = await openShell()
  cpSync(ROOT, checkout.folder, { recursive: true, filter: (path) => !GENERATED.test(relative(ROOT, path)) })
  symlinkSync(join(ROOT, "web/node_modules"), join(checkout.folder, "web/node_modules"))
  await checkout.run(blockWith("make dist", blocksOf("docs/install.md")).code)
  release = join(checkout.folder, "dist")
  const tarball = readdirSync(release).find((name) => name.endsWith(".tgz"))
  app = await createApp(dirname(checkout.folder), join(release, tarball))
  browser = await launchChromium()
}, TIME_TO_COMPILE)

afterAll(() => Promise.all([browser?.close(), checkout.close()]))

function blockWith(text, blocks) {
  const found = blocks.filter(({ code }) => code.includes(text))
  expect(found, `the blocks that have "${text}"`).toHaveLength(1)
  return found[0]
}

/** Settings and types are checked by themselves. Any other file is tested only if another block uses it. */
function isUsed({ file }, blocks) {
  const name = file.replace(/\.\w+$/, "")
  const uses = (code) =>
    code.includes(file) ||
    code.includes(`./${name}"`) ||
    (name.endsWith(".test") && /\bnpx vitest\b/.test(code))
  return (
    /^sluice\.yaml$|\.d\.ts$/.test(file) || blocks.some((other) => other.file !== file && uses(other.code))
  )
}

async function followPage(page, { onTestFinished: defer }) {
  const blocks = blocksOf(page)
  const { setUp, steps = {} } = SCENARIOS[page] ?? {}
  const stepOf = new Map(Object.entries(steps).map(([text, step]) => [blockWith(text, blocks), step]))
  expect(stepOf.size, "two steps are for one block").toBe(Object.keys(steps).length)
  const toRun = blocks.filter((block) => typeof stepOf.get(block) !== "string")

  const shell = await openShell()
  defer(shell.close)
  const context = await browser.newContext()
  defer(() => context.close())
  const reader = createReader({ page, shell, app, context, defer })
  for (const name of readdirSync(release).filter((name) => toRun.some(({ code }) => code.includes(name)))) {
    copyFileSync(join(release, name), join(shell.folder, name))
  }

  await setUp?.(reader)
  for (const block of toRun) {
    const step = stepOf.get(block)
    const follow = (code = block.code) => reader.follow({ ...block, code })
    try {
      if (block.file && !step) expect(isUsed(block, blocks), `something uses ${block.file}`).toBe(true)
      await (step ? step(reader, follow, block.code) : follow())
      reader.expectNoFaults()
    } catch (cause) {
      throw new Error(`the block at ${page}:${block.line} failed`, { cause })
    }
  }

  // Only now, since a page may write its settings before the keys that they need.
  for (const { file } of toRun.filter(({ file }) => file === "sluice.yaml"))
    await shell.run(`sluice check --dev --config ${file}`)

  // A JavaScript file has been run instead, with the packages that its page installs.
  const typed = toRun.filter(
    ({ language, file, source }) => SCRIPTS.includes(language) && !source && !/\.jsx?$/.test(file),
  )
  if (typed.length > 0) await checkTypes(app, typed)
}

for (const page of PAGES.filter((page) => page in SCENARIOS || blocksOf(page).length > 0)) {
  test.concurrent(page, (context) => followPage(page, context), TIME_TO_COMPILE)
}

test("every scenario has its page", () => {
  expect(PAGES).toEqual(expect.arrayContaining(Object.keys(SCENARIOS)))
})
