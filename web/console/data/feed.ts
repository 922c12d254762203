import type { Message } from "@sluice/client"

/** How many lines the feed shows, and how many characters of a payload. */
export const FEED_LINES = 100
export const PAYLOAD_CHARACTERS = 2000

export interface Line {
  id: number
  time: number
  /** Absent where messages may have been missed. */
  message?: Omit<Message, "data"> & { text: string; omitted: number }
}

type Arrival = { id: number; time: number; message: Message | undefined }

/**
 * The newest messages of a stream of any rate. Taking one in costs a push; only those that are still among
 * the newest when the page draws are turned into text.
 */
export class Feed {
  received = 0
  #ids = 0
  #arrivals: Arrival[] = []
  #lines: Line[] = []

  add(message: Message) {
    this.received++
    this.#push(message)
  }

  addGap() {
    this.#push(undefined)
  }

  /** Newest first. It is the same array until something arrives. */
  lines(): Line[] {
    if (this.#arrivals.length === 0) return this.#lines
    const fresh = this.#arrivals.splice(0).slice(-FEED_LINES).map(toLine).reverse()
    this.#lines = [...fresh, ...this.#lines].slice(0, FEED_LINES)
    return this.#lines
  }

  #push(message: Message | undefined) {
    this.#arrivals.push({ id: this.#ids++, time: Date.now(), message })
    if (this.#arrivals.length === 2 * FEED_LINES) this.#arrivals.splice(0, FEED_LINES)
  }
}

function toLine({ id, time, message }: Arrival): Line {
  if (!message) return { id, time }
  const { data, ...about } = message
  const json = JSON.stringify(data)
  const text = json.slice(0, PAYLOAD_CHARACTERS)
  return { id, time, message: { ...about, text, omitted: json.length - text.length } }
}
