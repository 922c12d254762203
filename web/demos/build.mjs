// Builds dist/demos. Run it through ../build.mjs, from the web folder.
import { buildPages } from "../console/pages.mjs"

// Not minified: the served scripts are there to be read and copied.
const pages = ["start", "chat", "dashboard"].flatMap((page) => [`${page}.html`, `${page}.ts`])
buildPages("demos", [...pages, "demo.css"], { minify: false })
