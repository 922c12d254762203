import type { Message } from "@sluice/client"
import type { Sourced } from "./types.ts"

/** How many lines the feed shows. */
export const FEED_LINES = 100

export interface Line {
  id: number
  time: number
  /** Absent where messages may have been missed. */
  message?: Sourced | undefined
}

/** The newest messages of a stream of any rate. Taking one in costs a push. */
export class Feed {
  received = 0
  #ids = 0
  #arrivals: Line[] = []
  #lines: Line[] = []

  /** Over HTTP the client has already parsed the payload, and there is no source. */
  add(message: Message & { source?: string }) {
    this.received++
    this.#push({ ...message, source: message.source ?? JSON.stringify(message.data) })
  }

  addGap() {
    this.#push(undefined)
  }

  /** Newest first. It is the same array until something arrives. */
  lines(): Line[] {
    if (this.#arrivals.length > 0)
      this.#lines = [...this.#arrivals.splice(0).reverse(), ...this.#lines].slice(0, FEED_LINES)
    return this.#lines
  }

  #push(message: Sourced | undefined) {
    this.#arrivals.push({ id: this.#ids++, time: Date.now(), message })
    if (this.#arrivals.length === 2 * FEED_LINES) this.#arrivals.splice(0, FEED_LINES)
  }
}
