/** Holds at most one pending call. */
export function createTimer() {
  let handle: ReturnType<typeof setTimeout> | undefined
  const cancel = () => clearTimeout(handle)
  return {
    cancel,
    start(callback: () => void, delay: number) {
      cancel()
      handle = setTimeout(callback, delay)
    },
  }
}

/** Full jitter from the first try to the cap, so that clients which failed together do not return together. */
export const backoff = (failures: number) => Math.random() * Math.min(1000 * 2 ** failures, 20_000)
