import type { Status } from "@sluice/client"
import { useEffect, useState } from "preact/hooks"
import { useApi } from "./api.ts"
import { Feed, type Line } from "./feed.ts"

/** Faster than this, nobody can read the lines anyway. */
const DRAW_MS = 200

/** A request to follow. A new object starts afresh, even with the same pattern. */
export interface Target {
  pattern: string
}

export interface Followed {
  /** `following` only once the gateway has confirmed the subscription. */
  state: Status | "following" | "refused"
  error: string
  overHttp: boolean
  received: number
  lines: Line[]
}

const NOTHING: Followed = { state: "connecting", error: "", overHttp: false, received: 0, lines: [] }

/** The pattern that matches one channel and no other. */
export const escapeGlob = (channel: string) => channel.replace(/[\\*?[]/g, "\\$&")

/** Holds a connection only while there is a target, so that an idle console is not itself a session. */
export function useFollow(target: Target | undefined): Followed {
  const api = useApi()
  const [followed, setFollowed] = useState(NOTHING)

  useEffect(() => {
    if (!target) return
    const feed = new Feed()
    const update = (change: Partial<Followed>) => setFollowed((last) => ({ ...last, ...change }))
    const client = api.connect({ onError: ({ message }) => update({ error: message }) })
    const stopStatus = client.onStatus((state) => update({ state }))
    client.psubscribe(target.pattern, (message) => feed.add(message), {
      onGap: () => feed.addGap(),
      onSynced: () => update({ state: "following", error: "", overHttp: client.transport === "http" }),
      onError: ({ message }) => update({ state: "refused", error: message }),
    })

    let drawn = feed.lines()
    function draw() {
      if (feed.lines() === drawn) return
      drawn = feed.lines()
      update({ received: feed.received, lines: drawn })
    }

    setFollowed(NOTHING)
    const timer = setInterval(draw, DRAW_MS)
    return () => {
      clearInterval(timer)
      draw()
      stopStatus()
      client.close()
    }
  }, [api, target])

  return followed
}
