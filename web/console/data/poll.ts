import { useEffect, useState } from "preact/hooks"
import { messageOf, useApi } from "./api.ts"
import type { Page } from "./types.ts"

const POLL_MS = 1000

export interface Polled<Answer> {
  /** The last good answer. It stays through a failure, and until a new path has answered. */
  answer?: Answer
  /** The path that `answer` came from. */
  path?: string
  error?: string
}

/** Asks for a path every second, with one request at a time. A hidden tab rests, unless `whileHidden`. */
export function usePoll<Answer>(path: string, { whileHidden = false } = {}): Polled<Answer> {
  const api = useApi()
  const [polled, setPolled] = useState<Polled<Answer>>({})

  useEffect(() => {
    let timer: number | undefined
    let stopped = false

    async function poll() {
      if (whileHidden || !document.hidden) {
        const outcome = await api.request<Answer>("GET", path).then(
          (answer) => ({ answer, path, error: undefined }),
          (error) => ({ error: messageOf(error) }),
        )
        if (stopped) return
        setPolled((last) => ({ ...last, ...outcome }))
      }
      timer = setTimeout(poll, POLL_MS)
    }

    poll()
    return () => {
      stopped = true
      clearTimeout(timer)
    }
  }, [api, path, whileHidden])

  return polled
}

export interface Paged<Item> {
  items: Item[] | undefined
  error: string | undefined
  /** Counts from 1. */
  number: number
  /** Each is undefined when there is no such page. */
  previous: (() => void) | undefined
  next: (() => void) | undefined
}

/** Keeps one page of a list fresh, so that the cost to the page does not grow with the list. */
export function usePages<Item>(route: string, query: Record<string, string>): Paged<Item> {
  const firstPage = `${route}?${new URLSearchParams(query)}`
  // The paths of the pages that led here. Another query starts a new trail.
  const [walked, setWalked] = useState([firstPage])
  const trail = walked[0] === firstPage ? walked : [firstPage]
  const path = trail.at(-1) ?? firstPage
  const { answer, error, path: answered } = usePoll<Page<Item>>(path)
  const after = answer?.next

  function next(after: string) {
    // Until this page has answered, `after` still belongs to the one before.
    if (answered === path) setWalked([...trail, `${firstPage}&${new URLSearchParams({ after })}`])
  }

  return {
    items: answer?.items,
    error,
    number: trail.length,
    previous: trail.length > 1 ? () => setWalked(trail.slice(0, -1)) : undefined,
    next: after ? () => next(after) : undefined,
  }
}
