import { guard, type Report } from "./error.js"
import { createTimer } from "./timer.js"
import type { Person, PresenceListener } from "./types.js"

/** Longer than most reconnects take. */
const HOLD = 5000

/** Tells one presence listener of each change, but not of the emptiness of a short interruption. */
export function createList(listener: PresenceListener, report: Report, onlyCounts: boolean) {
  const timer = createTimer()
  let latest: [people: Person[], total: number] = [[], 0]
  let shown = ""
  let holding = false

  function flush() {
    const [people, total] = latest
    const text = JSON.stringify(latest)
    holding = false
    timer.cancel()
    if (text === shown) return
    shown = text
    guard(report, () => listener(people, { total }))
  }

  return {
    show(people: Person[], total: number) {
      latest = [people, total]
      // A new link's first list may be empty only because the entries, this client's too, are not back yet.
      if (!holding || (onlyCounts ? total : people.length) > 0) flush()
    },
    hold() {
      latest = [[], 0]
      if (holding || !shown) return
      holding = true
      timer.start(flush, HOLD)
    },
    empty() {
      latest = [[], 0]
      if (shown) flush()
    },
    cancel: timer.cancel,
  }
}
