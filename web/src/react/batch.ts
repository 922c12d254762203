/** Asks for an update to be run soon. Asking twice runs it once. */
export type Schedule = (update: () => void) => void

/** A client that has a `Schedule` under this key renders by it, and not by frames. The test gateway's clients do. */
export const SCHEDULE = Symbol.for("@sluice/client/schedule")

/** Gathers updates for one callback, so that React makes one render of them. */
export function createBatch(request: (flush: () => void) => void): Schedule {
  const due = new Set<() => void>()

  function flush() {
    const updates = [...due]
    due.clear()
    for (const update of updates) update()
  }

  return (update) => {
    if (due.size === 0) request(flush)
    due.add(update)
  }
}
