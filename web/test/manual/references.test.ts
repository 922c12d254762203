// What the manual points to exists, and what the gateway takes is in the manual.
import { execFileSync } from "node:child_process"
import { existsSync } from "node:fs"
import { dirname, join } from "node:path"
import { expect, test } from "vitest"
import { PAGES, proseOf, ROOT, read } from "./markdown"

/** GitHub's anchor for each heading. */
const anchorsOf = (page) =>
  [...proseOf(page).matchAll(/^#+ (.+)/gm)].map(([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-"),
  )

function resolves(page, link) {
  const [path, anchor] = link.split("#")
  const target = path ? join(dirname(page), path) : page
  return existsSync(join(ROOT, target)) && (!anchor || anchorsOf(target).includes(anchor))
}

test("every relative link and anchor resolves", () => {
  const links = [...PAGES, "CHANGELOG.md"].flatMap((page) =>
    [...proseOf(page).matchAll(/\]\((?!https?:)([^)]+)\)/g)].map(([, link]) => [page, link]),
  )
  expect(links).toContainEqual(["README.md", "docs/install.md"])
  expect(links.filter(([page, link]) => !resolves(page, link))).toEqual([])
})

test("docs/settings.md names every flag of sluice serve", () => {
  const help = execFileSync(process.env.SLUICE, ["serve", "--help"], { encoding: "utf8" })
  const flags = [...help.matchAll(/^ {2,6}--([a-z-]+)/gm)].map(([, name]) => name)
  expect(flags).toContain("listen")
  const page = read("docs/settings.md")
  // A dagger stands for the setting's twin that reads a file.
  const forms = (flag) => [`\`${flag}\``, `--${flag} `, `\`${flag.replace(/-file$/, "")}\` †`]
  expect(flags.filter((flag) => !forms(flag).some((form) => page.includes(form)))).toEqual([])
})
