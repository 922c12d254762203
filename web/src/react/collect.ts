import type { Client, Message, SubscribeOptions } from "../index.js"
import type { Source } from "./live.js"

export interface Collection<Data, Value> {
  add(message: Message<Data>): void
  /** An opening has ended, in which these channels had a value. */
  sync?(channels: Set<string>): void
  read(): Value
}

/**
 * A source that gathers a subscription's messages. `<Activity>` stops a hidden component's effects and keeps its
 * state, so what was gathered outlasts a stop, and the next start is told that it has missed something.
 */
export function collect<Data, Value>(
  method: "subscribe" | "psubscribe",
  name: string | null | undefined,
  options: SubscribeOptions,
  create: () => Collection<Data, Value>,
): Source<Value> {
  const collections = new WeakMap<Client, Collection<Data, Value>>()
  const opensWithValues = options.latest || options.interval !== undefined || options.history
  let resumed = false

  function onGap() {
    resumed = false
    options.onGap?.()
  }

  return (client, show) => {
    if (!name) return
    const earlier = collections.get(client)
    if (resumed && earlier) show(earlier.read)
    // The history comes again, and takes the place of what was gathered once it is there.
    const collection = (!options.history && earlier) || create()
    const changed = () => {
      collections.set(client, collection)
      show(collection.read)
    }
    const add = (message: Message<Data>) => {
      collection.add(message)
      changed()
    }
    const onSynced = (channels: string[]) => {
      if (opensWithValues) collection.sync?.(new Set(channels))
      if (opensWithValues && collections.has(client)) changed()
      options.onSynced?.(channels)
    }
    const stop = client[method](name, add, {
      ...options,
      since: earlier ? undefined : options.since,
      resumed,
      onGap,
      onSynced: opensWithValues || options.onSynced ? onSynced : undefined,
    })
    // StrictMode stops each effect at once and starts it again, which misses nothing.
    let started = false
    queueMicrotask(() => (started = true))
    return () => {
      resumed ||= started
      stop()
    }
  }
}
