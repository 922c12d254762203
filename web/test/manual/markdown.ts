// The manual's pages, their code blocks, and the commands in a block.
import { readdirSync, readFileSync } from "node:fs"
import { join } from "node:path"

export const ROOT = join(import.meta.dirname, "../../..")
const GUIDES = readdirSync(join(ROOT, "docs")).filter((name) => name.endsWith(".md"))
export const PAGES = ["README.md", ...GUIDES.map((name) => `docs/${name}`)]

const FENCED = /^ *```(\w*)\n(.*?)^ *```$/gms

export const read = (path) => readFileSync(join(ROOT, path), "utf8")

export const proseOf = (page) => read(page).replace(FENCED, "")

/** A first line of `// main.js` makes a block that `file`, and `// from PATH` an excerpt of that `source`. */
export function blocksOf(page) {
  return [...read(page).matchAll(FENCED)].map(({ 1: language, 2: code, index, input }) => ({
    line: input.slice(0, index).split("\n").length,
    language,
    code,
    file: code.match(/^(?:\/\/|#) ([\w.-]+\.\w+)\n/)?.[1],
    source: code.match(/^\/\/ from (\S+)\n/)?.[1],
  }))
}

/** Gives each command of a `sh` block, with the lines of output that are `shown` under it. */
export function commandsOf(code) {
  const commands = []
  for (const line of code.split("\n").filter(Boolean)) {
    if (line.startsWith("# → ")) commands.at(-1).shown.push(line.slice("# → ".length))
    else if (/^(\s|done\b)/.test(line)) commands.at(-1).command += `\n${line}`
    else commands.push({ command: line, shown: [] })
  }
  return commands
}

/** In shown output, `…` stands for any text. */
export const patternOf = (shown) => new RegExp(shown.replace(/[^\w\s…]/g, "\\$&").replaceAll("…", ".*"))
