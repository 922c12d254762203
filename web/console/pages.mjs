import { buildSync } from "esbuild"

// Pages load the client that the gateway serves instead of a copy. The URL is relative to their scripts,
// since the gateway can be mounted under a path prefix.
const CLIENT_URL = "../sluice.js"

/** Builds the named files of a folder into dist/FOLDER. `options` are esbuild's. */
export function buildPages(folder, files, options) {
  buildSync({
    entryPoints: files.map((file) => `${folder}/${file}`),
    outdir: `dist/${folder}`,
    bundle: true,
    format: "esm",
    target: "es2022",
    loader: { ".html": "copy", ".svg": "copy" },
    alias: { "@sluice/client": CLIENT_URL },
    external: [CLIENT_URL],
    ...options,
  })
}
