// Builds dist/demos. Run it through ../build.mjs, from the web folder.
import { buildPages } from "../console/pages.mjs"

// Not minified: the served scripts are there to be read and copied.
buildPages("demos", ["chat.html", "chat.ts", "dashboard.html", "dashboard.ts", "demo.css"], { minify: false })
