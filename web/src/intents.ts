import type { Connection } from "./connection.js"
import type { Report } from "./error.js"
import type { Command, Ok } from "./protocol.js"
import { backoff, createTimer } from "./timer.js"

/** A change that the gateway should make for this client, to a subscription or a presence entry. */
export interface Intent {
  /** Built anew for each try, since a cursor moves on. `alone` says that no earlier try awaits its reply. */
  command(alone: boolean): Command
  onOk?(reply: Ok): void
  /** Hears of refusals. */
  onRefusal?: Report
  /** The gateway cannot do it just now, and will be asked again. */
  onPostponed?(): void
  /** Whether to send it again now that the token has been renewed. */
  renew?(): boolean
  /** It undoes an earlier intent, so a new link has no need of it. */
  undo?: true
}

export type Intents = ReturnType<typeof createIntents>

/** Sends each intent until the gateway has answered it, and again on every new link. The last for a key wins. */
export function createIntents(connection: Connection) {
  const current = new Map<string, Intent>()
  const postponed = new Map<string, Intent>()
  /** The newest command for each key, until it is answered. */
  const lastSent = new Map<string, Command>()
  const timer = createTimer()
  let failures = 0

  function send(key: string, intent: Intent) {
    const isRetry = postponed.delete(key)
    const command = intent.command(!lastSent.has(key))
    const answered = () => lastSent.get(key) === command && lastSent.delete(key)
    lastSent.set(key, command)
    connection.send(
      command,
      (reply) => {
        if (isRetry) failures = 0 // Commands are getting through, so the rest need not wait longer.
        if (answered() && intent.undo) current.delete(key)
        intent.onOk?.(reply)
      },
      (error) => {
        if (!answered()) return // A later command has taken its place.
        if (error.code === "unavailable" || error.code === "rate_limited") return postpone(key, intent)
        if (intent.undo) current.delete(key)
        if (error.code !== "offline") intent.onRefusal?.(error)
      },
    )
  }

  function postpone(key: string, intent: Intent) {
    if (postponed.size === 0) timer.start(() => sendAll(postponed), backoff(failures++))
    postponed.set(key, intent)
    intent.onPostponed?.()
  }

  function sendAll(intents: Map<string, Intent>) {
    for (const [key, intent] of intents) send(key, intent)
  }

  return {
    set(key: string, intent: Intent) {
      if (connection.status === "closed") return
      current.set(key, intent)
      send(key, intent)
    },

    renewed() {
      for (const [key, intent] of current) if (intent.renew?.()) send(key, intent)
    },

    /** Call it on each change of status. While offline, sending drops the undos and keeps the rest. */
    restore() {
      timer.cancel()
      if (connection.status === "closed") current.clear()
      postponed.clear()
      sendAll(current)
    },
  }
}
