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
  status: Status
  error: string
  received: number
  lines: Line[]
}

const NOTHING: Followed = { status: "connecting", error: "", received: 0, lines: [] }

/** Holds a connection only while there is a target, so that an idle console is not itself a session. */
export function useFollow(target: Target | undefined): Followed {
  const api = useApi()
  const [followed, setFollowed] = useState(NOTHING)

  useEffect(() => {
    if (!target) return
    const feed = new Feed()
    const update = (change: Partial<Followed>) => setFollowed((last) => ({ ...last, ...change }))
    const client = api.connect({ onError: ({ message }) => update({ error: message }) })
    const stopStatus = client.onStatus((status) =>
      update({ status, ...(status === "connected" && { error: "" }) }),
    )
    client.psubscribe(target.pattern, (message) => feed.add(message), { onGap: () => feed.addGap() })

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
