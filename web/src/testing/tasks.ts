/** A chain of promises in the application may take this many turns between two things that it sends. */
const QUIET_TURNS = 100

export type Tasks = ReturnType<typeof createTasks>

/** Runs what a network would bring later. It uses only microtasks, so fake timers need not be advanced. */
export function createTasks(act: (callback: () => void) => unknown) {
  let turns = 0

  return {
    post(task: () => void) {
      turns = 0
      queueMicrotask(() => act(task))
    },

    /** Resolves once nothing has been posted for a while. */
    async drain() {
      let ran = false
      queueMicrotask(() => (ran = true))
      for (turns = 0; turns < QUIET_TURNS; turns++) await undefined
      if (!ran)
        throw new Error(
          'the client needs the real queueMicrotask: leave it out of the fake timers, as with doNotFake: ["queueMicrotask"]',
        )
    },
  }
}
