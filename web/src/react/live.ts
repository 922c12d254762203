import { useEffect, useState } from "react"
import type { Client, Stop } from "../index.js"
import { createBatch, SCHEDULE, type Schedule } from "./batch.js"
import { useClient } from "./provider.js"

/** Starts listening. It calls `show` on each change; `read` runs at most once a frame. */
export type Source<Value> = (client: Client, show: (read: () => Value) => void) => Stop | undefined

const nextFrame = createBatch((flush) => requestAnimationFrame(flush))

/** What a memoised source last showed. A value from an earlier source or client is never returned. */
export function useLive<Value>(source: Source<Value>): Value | undefined {
  const client = useClient()
  const [shown, setShown] = useState<{ client: Client; source: Source<Value>; value: Value }>()

  useEffect(() => {
    if (!client) return
    const schedule = (client as { [SCHEDULE]?: Schedule })[SCHEDULE] ?? nextFrame
    let read: (() => Value) | undefined
    const update = () => read && setShown({ client, source, value: read() })
    const stop = source(client, (next) => {
      read = next
      schedule(update)
    })
    return () => {
      read = undefined
      stop?.()
    }
  }, [client, source])

  return shown?.source === source && shown.client === client ? shown.value : undefined
}
