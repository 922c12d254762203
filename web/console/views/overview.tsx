import type { Sample } from "../data/history.ts"
import type { Stats } from "../data/types.ts"
import { formatBytes, plural } from "../format.ts"
import { Chart } from "../parts/chart.tsx"
import { Drops } from "./drops.tsx"
import { FurthestBehind } from "./sessions.tsx"

export function Overview({ stats, samples }: { stats: Stats; samples: Sample[] }) {
  const { maxmemory } = stats.limits
  const subscriptions = `with ${plural(stats.subscriptions, "subscription")}`
  const memory = maxmemory ? `memory limit ${formatBytes(maxmemory)}` : "no memory limit"
  return (
    <>
      <div class="charts">
        <Chart title="Sessions" note={subscriptions} measure="sessions" samples={samples} />
        <Chart title="Messages in" note="a second" measure="messagesIn" samples={samples} />
        <Chart title="Messages out" note="a second" measure="messagesOut" samples={samples} />
        <Chart title="Queued" note={memory} measure="queuedBytes" samples={samples} />
      </div>
      <div class="columns">
        <FurthestBehind stats={stats} />
        <Drops drops={stats.drops} />
      </div>
    </>
  )
}
