import { execFileSync } from "node:child_process"
import { mkdtempSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"

/** Builds the gateway once for the whole run, unless $SLUICE names a binary. */
export default function buildGateway() {
  if (process.env.SLUICE) return
  const folder = mkdtempSync(join(tmpdir(), "sluice-bin-"))
  process.env.SLUICE = join(folder, "sluice")
  execFileSync("go", ["build", "-o", process.env.SLUICE, "./cmd/sluice"], {
    cwd: join(import.meta.dirname, "../.."),
    stdio: "inherit",
  })
  return () => rmSync(folder, { recursive: true })
}
