import { useEffect, useState } from "react"
import type { Client, Stop } from "../index.js"
import { useClient } from "./provider.js"

/** Starts listening. It calls `show` on each change; `read` runs at most once a frame. */
export type Source<Value> = (client: Client, show: (read: () => Value) => void) => Stop | undefined

/** All hooks share one frame callback, so React makes one render of their updates. */
const due = new Set<() => void>()

function nextFrame(update: () => void) {
  if (due.size === 0) requestAnimationFrame(flush)
  due.add(update)
}

function flush() {
  const updates = [...due]
  due.clear()
  for (const update of updates) update()
}

/** What a memoised source last showed. A value from an earlier source or client is never returned. */
export function useLive<Value>(source: Source<Value>): Value | undefined {
  const client = useClient()
  const [shown, setShown] = useState<{ client: Client; source: Source<Value>; value: Value }>()

  useEffect(() => {
    if (!client) return
    let read: (() => Value) | undefined
    const update = () => read && setShown({ client, source, value: read() })
    const stop = source(client, (next) => {
      read = next
      nextFrame(update)
    })
    return () => {
      read = undefined
      stop?.()
    }
  }, [client, source])

  return shown?.source === source && shown.client === client ? shown.value : undefined
}
