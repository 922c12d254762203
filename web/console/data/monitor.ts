import { useLayoutEffect, useRef, useState } from "preact/hooks"
import { changes } from "./changes.ts"
import { NO_CLUSTER, observe, observeOutage } from "./cluster.ts"
import { useNotify } from "./notices.ts"
import { usePoll } from "./poll.ts"
import { record, type Sample } from "./samples.ts"
import type { Nodes } from "./types.ts"

/** Polls the nodes, also in a hidden tab, so that the charts keep filling and no restart goes untold. */
export function useMonitor() {
  const notify = useNotify()
  const polled = usePoll<Nodes>("nodes", { whileHidden: true })
  const cluster = useRef(NO_CLUSTER)
  const [samples, setSamples] = useState<Sample[]>([])

  useLayoutEffect(() => {
    const before = cluster.current
    if (polled.error) cluster.current = observeOutage(before, polled.error.message)
    else if (polled.answer) cluster.current = observe(before, polled.answer, Date.now())
    else return
    for (const notice of changes(before, cluster.current)) notify(notice)
    setSamples((past) => record(past, Date.now() / 1000, cluster.current))
  }, [polled, notify])

  return { cluster: cluster.current, samples }
}
