import { type Cluster, type Figure, figure } from "./cluster.ts"

/** How much of the past the charts hold, in seconds. */
export const CHART_SECONDS = 300

export type Measure = "sessions" | "messagesIn" | "messagesOut" | "clientMemory"

/** Messages are per second here. A measure that is unknown leaves a break in its chart. */
export type Sample = { time: number } & Record<Measure, Figure | undefined>

/** Adds the cluster as it is at `time`, in seconds. */
export function record(samples: Sample[], time: number, cluster: Cluster): Sample[] {
  // Charts need rising times, even after the clock is set back.
  const kept = samples.filter((sample) => sample.time < time && sample.time >= time - CHART_SECONDS)
  const sample = {
    time,
    sessions: figure(cluster, ({ stats }) => stats?.sessions),
    messagesIn: figure(cluster, ({ rates }) => rates?.messagesIn),
    messagesOut: figure(cluster, ({ rates }) => rates?.messagesOut),
    // The limit binds each node, so a sum could pass it with nothing wrong.
    clientMemory: figure(cluster, ({ stats }) => stats?.clientMemory, Math.max),
  }
  return [...kept, sample]
}
