import { ignore } from "../error.js"
import { CLOSE_ABNORMAL, type Command, type GatewayEvent } from "../protocol.js"
import type { Socket } from "../stream.js"
import type { Session } from "./session.js"
import type { Tasks } from "./tasks.js"

export type Line = ReturnType<typeof createLine>

/** One client's way to the gateway: a stand-in for `WebSocket`, which can be broken. */
export function createLine(tasks: Tasks, accept: (send: (event: GatewayEvent) => void) => Session) {
  let broken = false
  let current: MemorySocket | undefined

  class MemorySocket implements Socket {
    onopen = ignore
    onerror = ignore
    onmessage: Socket["onmessage"] = ignore
    onclose: Socket["onclose"] = ignore
    private session: Session | undefined
    /** The events for the next frame, as text, so that no two listeners share an object. */
    private events: string[] = []

    constructor() {
      current = this
      tasks.post(() => {
        if (current !== this) return
        if (broken) return this.fail()
        this.session = accept((event) => this.queue(event))
        this.onopen()
      })
    }

    send(frame: string) {
      tasks.post(() => {
        for (const command of JSON.parse(frame) as Command[]) this.session?.run(command)
      })
    }

    /** What was sent before still arrives. */
    close() {
      if (current === this) current = undefined
      tasks.post(() => this.end())
    }

    fail() {
      this.end()
      this.onclose({ code: CLOSE_ABNORMAL })
    }

    private end() {
      this.session?.close()
      this.session = undefined
    }

    private queue(event: GatewayEvent) {
      if (this.events.push(JSON.stringify(event)) > 1) return
      tasks.post(() => this.onmessage({ data: `[${this.events.splice(0)}]` }))
    }
  }

  return {
    WebSocket: MemorySocket as new () => unknown,
    setBroken(now: boolean) {
      broken = now
      const socket = current
      if (broken && socket) tasks.post(() => socket.fail())
    },
  }
}
