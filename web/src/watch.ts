import { callbackFailed, type Report } from "./error.js"
import type { Member } from "./subscription.js"
import { backoff, createTimer } from "./timer.js"

/** A member that takes every sign of change as a reason to fetch the truth, one fetch at a time. */
export function createWatcher(refetch: () => unknown, report: Report): Member {
  const retry = createTimer()
  let running = false
  let stale = false
  let ended = false
  let failures = 0

  async function run() {
    stale = true
    if (running) return
    running = true
    while (stale && !ended) {
      stale = false
      retry.cancel()
      try {
        await refetch()
        failures = 0
      } catch (cause) {
        if (ended) return
        retry.start(run, backoff(failures++))
        report(callbackFailed("refetch()", cause))
      }
    }
    running = false
  }

  return {
    report,
    onMessage: run,
    onLive: run,
    onEnd() {
      ended = true
      retry.cancel()
    },
  }
}
