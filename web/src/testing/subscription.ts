import type { GatewayEvent, Ok } from "../protocol.js"
import type { Kind } from "../subscription.js"
import { createTimer } from "../timer.js"
import type { Message, PresenceView } from "../types.js"
import { matches } from "./glob.js"
import type { Hub } from "./hub.js"
import type { Publication } from "./store.js"

export interface Options {
  latest?: boolean
  interval?: number
  snapshot?: boolean
  history?: number
  synced?: boolean
  since?: string
  presence?: true | PresenceView
}

/** What a subscription needs of its session. */
export interface Reader {
  send(event: GatewayEvent): void
  /** False for a message that leaves this session out. */
  hears(publication: Publication): boolean
}

export type Subscription = ReturnType<typeof subscribe>

/** Confirms a subscription, sends its opening, and then passes on what matches. */
export function subscribe(
  hub: Hub,
  reader: Reader,
  kind: Kind,
  name: string,
  { interval, latest = !!interval, snapshot, history, synced, since, presence }: Options,
  confirm: (reply: Partial<Ok>) => void,
) {
  const wants = (channel: string) => (kind === "pattern" ? matches(name, channel) : channel === name)
  /** The channels whose interval is running, each with the value that waits for its end. */
  const throttled = new Map<string, { cancel(): void; waiting?: Publication }>()

  const send = (message: Message) =>
    reader.send(
      kind === "pattern" ? { type: "pmessage", pattern: name, ...message } : { type: "message", ...message },
    )

  function pass(publication?: Publication) {
    if (publication && reader.hears(publication)) send(publication.message)
  }

  function throttle(publication: Publication, delay: number) {
    const { channel } = publication.message
    const running = throttled.get(channel)
    if (running) {
      running.waiting = publication
      return
    }
    const timer = createTimer()
    throttled.set(channel, { cancel: timer.cancel })
    pass(publication)
    timer.start(() => {
      const waiting = throttled.get(channel)?.waiting
      throttled.delete(channel)
      if (waiting) throttle(waiting, delay)
    }, delay)
  }

  function open() {
    const replays = since !== undefined && !latest
    const missed = replays ? hub.store.since(name, since, reader.hears) : undefined
    const count = history ? (missed ? 0 : history) : latest || snapshot ? 1 : 0
    const stored = count ? hub.store.history(wants, count) : []
    // A client that is cut off must not resume after messages that it never had.
    const withheld = kind === "pattern" || (history && (latest || stored.length > 0))
    const cursor = missed?.length ? since : withheld ? undefined : hub.store.cursor(name)
    confirm({
      ...(cursor && { cursor }),
      ...(replays && { recovered: !!missed }),
      ...(missed?.length && { replayed: missed.length }),
    })
    missed?.forEach(send)
    for (const message of stored) send({ ...message, ...(snapshot && { snapshot }) })
  }

  open()
  const unwatch = presence && hub.rosterOf(name).watch(presence === true ? {} : presence, reader.send)
  if (synced) reader.send({ type: "synced", [kind]: name })

  return {
    /** Tells whether the message counts as received. */
    deliver(publication: Publication) {
      if (!wants(publication.message.channel)) return false
      if (interval) throttle(publication, interval)
      else pass(publication)
      return reader.hears(publication)
    },

    /** Sends the values that wait for their interval. */
    flush() {
      for (const { waiting } of throttled.values()) pass(waiting)
    },

    end() {
      for (const { cancel } of throttled.values()) cancel()
      unwatch?.()
    },
  }
}
