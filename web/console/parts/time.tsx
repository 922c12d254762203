// Times go by the gateway's clock, since the browser's may be wrong.
import { useState } from "preact/hooks"
import { useClockOffset } from "../data/cluster.ts"
import { formatClock, formatDuration } from "../format.ts"

/** How long ago a time is that a node has given, or with `ahead` how soon. */
export function Relative({ time, node, ahead }: { time: string; node: string; ahead?: boolean }) {
  const seconds = (Date.now() + useClockOffset(node) - Date.parse(time)) / 1000
  const words = ahead && seconds < 0 ? `in ${formatDuration(-seconds)}` : `${formatDuration(seconds)} ago`
  return (
    <time dateTime={time} title={time}>
      {words}
    </time>
  )
}

/** The time of day of something that the browser saw at `time`. */
export function Clock({ time }: { time: number }) {
  // Read once, or the time would waver with each poll.
  const [offset] = useState(useClockOffset())
  return <time>{formatClock(time + offset)}</time>
}
