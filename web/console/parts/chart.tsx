import { useLayoutEffect, useRef, useState } from "preact/hooks"
import uPlot from "uplot"
import { useClockOffset } from "../data/cluster.ts"
import type { Measure, Sample } from "../data/samples.ts"
import {
  formatBytes,
  formatClock,
  formatCompact,
  formatCount,
  formatDuration,
  formatFigure,
} from "../format.ts"

const HEIGHT = 112
/** A young chart spans this many seconds, and widens as its history grows. */
const SHORTEST_SPAN = 60

interface ChartProps {
  title: string
  note: string
  measure: Measure
  samples: Sample[]
}

/** A measure's current value above its recent past. Pointing at the past shows the value at that time. */
export function Chart({ title, note, measure, samples }: ChartProps) {
  const box = useRef<HTMLDivElement>(null)
  const plot = useRef<uPlot>(null)
  const [pointedAt, setPointedAt] = useState<number | null>(null)
  const inBytes = measure === "clientMemory"
  const clockOffset = useClockOffset()

  useLayoutEffect(() => {
    const element = box.current
    if (!element) return
    const chart = new uPlot(plotOptions(element, inBytes, setPointedAt), [[], [], []], element)
    const resizer = new ResizeObserver(() => chart.setSize({ width: element.clientWidth, height: HEIGHT }))
    resizer.observe(element)
    plot.current = chart
    return () => {
      resizer.disconnect()
      chart.destroy()
    }
  }, [inBytes])

  useLayoutEffect(() => {
    const line = (partial: boolean) =>
      samples.map(({ [measure]: figure }) => (figure && (partial || !figure.partial) ? figure.value : null))
    plot.current?.setData([samples.map(({ time }) => time), line(true), line(false)])
  }, [samples, measure])

  const shown = samples.at(pointedAt ?? -1)
  const figure = shown?.[measure]
  return (
    <section class={`panel chart ${measure}`} aria-label={title}>
      <h2>{title}</h2>
      <p>
        <strong>{formatFigure(figure, inBytes ? formatBytes : formatCount)}</strong>
        <span class="note">
          {shown && pointedAt !== null ? `at ${formatClock(shown.time * 1000 + clockOffset)}` : note}
        </span>
      </p>
      <div ref={box} class="plot" aria-hidden="true" />
    </section>
  )
}

/** The least round number that holds `max`, and whose half is whole and round too. */
function axisTop(max: number, inBytes: boolean): number {
  if (inBytes) return 2 ** Math.ceil(Math.log2(Math.max(max, 1024)))
  const magnitude = 10 ** Math.floor(Math.log10(Math.max(max, 1)))
  return Math.max(1, Math.ceil(max / magnitude / 2)) * 2 * magnitude
}

function plotOptions(
  element: HTMLElement,
  inBytes: boolean,
  onPoint: (index: number | null) => void,
): uPlot.Options {
  // Read at each draw, so that the canvas follows a change between light and dark.
  const color = (name: string) => () => getComputedStyle(element).getPropertyValue(name)
  const axis = {
    stroke: color("--muted"),
    font: `11px ${getComputedStyle(element).fontFamily}`,
    ticks: { show: false },
  }

  return {
    width: element.clientWidth,
    height: HEIGHT,
    padding: [8, 12, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false }, points: { show: false }, sync: { key: "console" } },
    hooks: { setCursor: [({ cursor }) => onPoint(cursor.idx ?? null)] },
    scales: {
      x: { time: false, range: ({ data: [times] }) => timeSpan(times[0] ?? 0, times.at(-1) ?? 0) },
      y: { range: (_, __, max) => [0, axisTop(max ?? 0, inBytes)] },
    },
    axes: [
      {
        ...axis,
        size: 24,
        gap: 8,
        grid: { show: false },
        splits: (_, __, start, now) => [now - 60 * Math.floor((now - start) / 60), now],
        values: (_, times) => times.map((time) => Math.round((times.at(-1) ?? time) - time)).map(ago),
      },
      {
        ...axis,
        size: inBytes ? 54 : 40,
        grid: { stroke: color("--line"), width: 1 },
        splits: (_, __, ___, top) => [0, top / 2, top],
        values: (_, values) => values.map(inBytes ? formatBytes : formatCompact),
      },
    ],
    series: [
      {},
      // This one shows only where some node is missing from the figure. Elsewhere the next covers it.
      { stroke: color("--muted"), width: 1, dash: [3, 3], points: { show: false } },
      {
        stroke: color("--series"),
        fill: () => `${color("--series")()}22`,
        width: 1.5,
        points: { show: false },
      },
    ],
  }
}

const timeSpan = (first: number, last: number): [number, number] => [
  Math.min(first, last - SHORTEST_SPAN),
  last,
]
const ago = (seconds: number) => (seconds === 0 ? "now" : `${formatDuration(seconds)} ago`)
