import { type Cluster, figure, isAlone, useCluster } from "../data/cluster.ts"
import type { Sample } from "../data/samples.ts"
import { formatBytes, formatFigure } from "../format.ts"
import { Chart } from "../parts/chart.tsx"
import { Drops } from "./drops.tsx"
import { NodeTable } from "./nodes.tsx"
import { FurthestBehind } from "./sessions.tsx"

export function Overview({ samples }: { samples: Sample[] }) {
  const cluster = useCluster()
  const subscriptions = figure(cluster, ({ stats }) => stats?.subscriptions)
  const held = `with ${formatFigure(subscriptions)} subscription${subscriptions?.value === 1 ? "" : "s"}`
  const memory = isAlone(cluster) ? "Client memory" : "Client memory, fullest node"
  return (
    <>
      <div class="charts">
        <Chart title="Sessions" note={subscriptions ? held : ""} measure="sessions" samples={samples} />
        <Chart title="Messages in" note="a second" measure="messagesIn" samples={samples} />
        <Chart title="Messages out" note="a second" measure="messagesOut" samples={samples} />
        <Chart title={memory} note={memoryLimit(cluster)} measure="clientMemory" samples={samples} />
      </div>
      <NodeTable />
      <div class="columns">
        <FurthestBehind />
        <Drops />
      </div>
    </>
  )
}

function memoryLimit({ members }: Cluster): string {
  const [fullest] = members
    .flatMap(({ stats }) => stats ?? [])
    .sort((a, b) => b.clientMemory - a.clientMemory)
  if (!fullest) return ""
  return fullest.limits.maxmemory ? `limit ${formatBytes(fullest.limits.maxmemory)}` : "no limit"
}
