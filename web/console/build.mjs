// Builds dist/console. Run it through ../build.mjs, from the web folder.
import { readFileSync, writeFileSync } from "node:fs"
import { buildPages } from "./pages.mjs"

// A classic script, with its own copy of the client. Browsers send Origin when they ask for a module, and behind
// a proxy that rewrites Host the gateway refuses that, which would leave a blank page in place of the reason.
const classic = { format: "iife", alias: {} }
buildPages("console", ["app.tsx", "app.css", "index.html", "icon.svg"], { minify: true, ...classic })

// The licences of the bundled libraries ask that their notices travel with them.
const notice = (name) => `${name}\n\n${readFileSync(`node_modules/${name}/LICENSE`, "utf8").trim()}\n`
writeFileSync("dist/console/licenses.txt", ["preact", "uplot"].map(notice).join("\n\n"))
