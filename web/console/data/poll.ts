import { useEffect, useState } from "preact/hooks"
import { query, useApi } from "./api.ts"
import type { Page } from "./types.ts"

const POLL_MS = 1000
/** Short, so that a hang shows soon and a load balancer tries another node. It doubles, for a link that is only slow. */
const FIRST_TIMEOUT_MS = 3000
const LONGEST_TIMEOUT_MS = 12_000

export interface Polled<Answer> {
  /** The last good answer. It stays through a failure, and until a new path has answered. */
  answer?: Answer
  /** The path that `answer` came from. */
  path?: string
  error?: Error | undefined
}

interface PollOptions {
  /** Without this, a hidden tab rests. */
  whileHidden?: boolean
  sources?: boolean
}

/** Asks for a path every second, with one request at a time. */
export function usePoll<Answer>(path: string, { whileHidden, sources }: PollOptions = {}): Polled<Answer> {
  const api = useApi()
  const [polled, setPolled] = useState<Polled<Answer>>({})

  useEffect(() => {
    let timer: number | undefined
    let stopped = false
    let timeoutMs = FIRST_TIMEOUT_MS

    async function poll() {
      if (whileHidden || !document.hidden) {
        const outcome = await api.request<Answer>("GET", path, { timeoutMs, sources }).then(
          (answer) => ({ answer, path, error: undefined }),
          (error: Error) => ({ error }),
        )
        if (stopped) return
        timeoutMs = outcome.error ? Math.min(2 * timeoutMs, LONGEST_TIMEOUT_MS) : FIRST_TIMEOUT_MS
        setPolled((last) => ({ ...last, ...outcome }))
      }
      timer = setTimeout(poll, POLL_MS)
    }

    setPolled((last) => (last.error ? { ...last, error: undefined } : last))
    poll()
    return () => {
      stopped = true
      clearTimeout(timer)
    }
  }, [api, path, whileHidden, sources])

  return polled
}

export interface Paged<Item> {
  /** Undefined until this very query has been answered. */
  page: Page<Item> | undefined
  error: Error | undefined
  /** Counts from 1. */
  number: number
  /** Each is undefined when there is no such page. */
  previous: (() => void) | undefined
  next: (() => void) | undefined
}

/** Keeps one page of a list fresh, so that the cost to the browser does not grow with the list. */
export function usePages<Item>(
  route: string,
  values: Record<string, string | undefined>,
  options?: PollOptions,
): Paged<Item> {
  const firstPage = route + query(values)
  // The paths of the pages that led here. Another query starts a new trail.
  const [walked, setWalked] = useState([firstPage])
  const trail = walked[0] === firstPage ? walked : [firstPage]
  const path = trail.at(-1) ?? firstPage
  const { answer, error, path: answered } = usePoll<Page<Item>>(path, options)
  const page = answered?.split("&after=")[0] === firstPage ? answer : undefined
  const after = page?.next

  function next() {
    // Until this page has answered, `after` still belongs to the one before.
    if (answered === path) setWalked([...trail, route + query({ ...values, after })])
  }

  return {
    page,
    error,
    number: trail.length,
    previous: trail.length > 1 ? () => setWalked(trail.slice(0, -1)) : undefined,
    next: after ? next : undefined,
  }
}
