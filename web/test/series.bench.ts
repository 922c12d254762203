// useSeries in Chromium, with 2,000 series of 60 points: the time to the first full render, and an update's cost.
import { buildSync } from "esbuild"
import { expect, onTestFinished, test } from "vitest"
import { launchChromium, startGateway } from "./harness"

const SERIES = 2000
const POINTS = 60
const ROUNDS = 5

const app = buildSync({
  stdin: {
    resolveDir: import.meta.dirname,
    contents: `
      import { createElement, memo, useEffect } from "react"
      import { createRoot } from "react-dom/client"
      import { SluiceProvider, useSeries } from "../src/react/index.ts"
      window.rows = 0
      const Row = memo(({ points }) => (rows++, createElement("p", null, points.at(-1).data)))
      function Board() {
        const series = useSeries("metrics.*", { history: ${POINTS}, latest: true })
        useEffect(() => window.onCommit(series))
        return [...series].map(([key, points]) => createElement(Row, { key, points }))
      }
      window.mount = (token) =>
        createRoot(document.body).render(createElement(SluiceProvider, { url: "/ws", token }, createElement(Board)))`,
  },
  bundle: true,
  minify: true,
  write: false,
}).outputFiles[0].text

/** Runs in the page, and gives the milliseconds until all points are in a committed render. */
function mountAndWait({ token, wanted }) {
  const began = performance.now()
  return new Promise((resolve) => {
    window.onCommit = (series) => {
      if ([...series.values()].reduce((sum, points) => sum + points.length, 0) < wanted) return
      window.onCommit = () => {}
      resolve(Math.round(performance.now() - began))
    }
    mount(token)
  })
}

test("useSeries opens 2,000 series of 60 points, and renders only those that change", {
  timeout: 300_000,
}, async () => {
  const gateway = await startGateway({ config: `channels: [{ match: "metrics.*", keep: ${POINTS} }]` })
  const browser = await launchChromium()
  onTestFinished(() => Promise.all([browser.close(), gateway.stop()]))
  const publish = (count, data) =>
    gateway.api(
      "POST",
      "/api/publish",
      Array.from({ length: count }, (_, index) => ({ channel: `metrics.${index}`, data })),
    )
  let value = 0
  while (value < POINTS) await publish(SERIES, ++value)

  const results = { openingMs: [], openingScriptMs: [], updateOfAllMs: [], updateOfOneMs: [] }
  for (let round = 0; round < ROUNDS; round++) {
    const page = await browser.newPage()
    await page.goto(`${gateway.url}/healthz`)
    await page.evaluate(app)
    const token = gateway.token({ subscribe: ["*"] })
    const devtools = await page.context().newCDPSession(page)
    await devtools.send("Performance.enable", { timeDomain: "threadTicks" })
    const scriptMs = async () =>
      1000 *
      (await devtools.send("Performance.getMetrics")).metrics.find(({ name }) => name === "ScriptDuration")
        .value
    results.openingMs.push(await page.evaluate(mountAndWait, { token, wanted: SERIES * POINTS }))
    results.openingScriptMs.push(Math.round(await scriptMs()))

    async function update(count) {
      await page.evaluate(() => (rows = 0))
      const before = await scriptMs()
      await publish(count, ++value)
      await expect.poll(() => page.evaluate(() => rows)).toBe(count)
      return Number(((await scriptMs()) - before).toFixed(1))
    }
    results.updateOfAllMs.push(await update(SERIES))
    results.updateOfOneMs.push(await update(1))
    await page.close()
  }
  process.stdout.write(`${JSON.stringify(results)}\n`)
})
