import { connect } from "@sluice/client"
import { byId, showError, showStatus } from "./page.ts"

const WINDOW_MS = 60_000
// After a longer silence the value is unknown, and the line has a break rather than a guess.
const BREAK_MS = 3000

const find = (selector: string, root: ParentNode) => root.querySelector(selector) as Element
const formatter = (options: Intl.NumberFormatOptions) => new Intl.NumberFormat("en", options).format
const plain = formatter({ maximumFractionDigits: 2 })
const percent = formatter({ style: "unit", unit: "percent", maximumFractionDigits: 0 })
const rate = (bytes: number) =>
  bytes < 1e6 ? `${(bytes / 1e3).toFixed(1)} kB/s` : `${(bytes / 1e6).toFixed(1)} MB/s`

/** Adds a card, and gives its points and the function that draws them. The scale reaches at least `least`. */
function addChart(channel: string, title: string, format: (value: number) => string, least: number) {
  const card = find("section", (byId("card") as HTMLTemplateElement).content).cloneNode(true) as Element
  find("h2", card).textContent = card.ariaLabel = title
  find("code", card).textContent = channel
  byId("cards").append(card)
  const points: { time: number; value: number }[] = []

  function draw() {
    const now = Date.now()
    while (points[0] && now - points[0].time > WINDOW_MS + BREAK_MS) points.shift()
    const newest = points.at(-1)
    const peak = Math.max(...points.map((point) => point.value))
    const x = (time: number) => 100 - (100 * (now - time)) / WINDOW_MS
    const y = (value: number) => 98 - (96 * value) / Math.max(least, peak)
    let line = ""
    let area = ""
    for (const [index, to] of points.entries()) {
      const before = points[index - 1]
      const from = before && to.time - before.time < BREAK_MS ? before : to
      const step = `M${x(from.time)} ${y(from.value)}L${x(to.time)} ${y(to.value)}`
      line += step
      area += `${step}V100H${x(from.time)}Z`
    }
    find(".line", card).setAttribute("d", line)
    find(".area", card).setAttribute("d", area)
    find("strong", card).textContent = newest && now - newest.time < BREAK_MS ? format(newest.value) : "–"
    find("small", card).textContent = newest ? `peak ${format(peak)}` : "no values"
  }
  return { points, draw }
}

const metrics = [
  ["demo.metrics.cpu", "CPU", percent, 100],
  ["demo.metrics.memory", "Memory", percent, 100],
  ["demo.metrics.load", "Load average", plain, 1],
  ["demo.metrics.net.in", "Network in", rate, 1000],
  ["demo.metrics.net.out", "Network out", rate, 1000],
  ["demo.metrics.sessions", "Gateway sessions", plain, 4],
] as const
const charts = new Map<string, ReturnType<typeof addChart>>()
for (const [channel, title, format, least] of metrics)
  charts.set(channel, addChart(channel, title, format, least))

let frame = 0
function redraw() {
  cancelAnimationFrame(frame)
  frame = requestAnimationFrame(() => {
    for (const chart of charts.values()) chart.draw()
  })
}

// Time passes without messages too.
setInterval(redraw, 1000)

const client = connect("../ws", { onError: showError })
client.onStatus(showStatus)

// `history` opens with the last minute, and `latest` skips ahead instead of lagging on a slow link.
client.psubscribe(
  "demo.metrics.*",
  ({ channel, data, age = 0, deleted }) => {
    const points = charts.get(channel)?.points
    if (deleted) points?.splice(0)
    // A kept value says how old it is, and goes where it belongs in time.
    else if (typeof data === "number") points?.push({ time: Date.now() - age, value: data })
    redraw()
  },
  { history: 60, latest: true },
)
