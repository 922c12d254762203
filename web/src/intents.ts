import type { Connection } from "./connection.js"
import type { Report } from "./error.js"
import type { Command, Ok } from "./protocol.js"
import { backoff, createTimer } from "./timer.js"

/** A change that the gateway should make for this client, to a subscription or a presence entry. */
export interface Intent {
  /** Built anew for each try, since a cursor moves on. */
  command(): Command
  onOk?(reply: Ok, command: Command): void
  /** Hears of refusals. */
  onRefusal?: Report
  /** It has to wait, for the gateway or for the allowance. */
  onPostponed?(): void
  /** Whether to send it again now that the user's rights may have changed. */
  renew?(): boolean
  /** Whether to leave it unsent on this link. */
  withheld?(): boolean
  /** It undoes an earlier intent, so a new link has no need of it. */
  undo?: true
}

export type Intents = ReturnType<typeof createIntents>

/** However much the user publishes, an intent goes at least this often. */
const LONGEST_HOLD = 1000

/** Sends each intent until the gateway has answered it, and again on every new link. The last for a key wins. */
export function createIntents(connection: Connection) {
  const current = new Map<string, Intent>()
  /** The keys that wait for the allowance, in order, and those that the gateway could not take just now. */
  const held = new Set<string>()
  const postponed = new Set<string>()
  /** The newest command for each key, until it is answered. */
  const lastSent = new Map<string, Command>()
  /** The keys for which the gateway may have something to undo. */
  const known = new Set<string>()
  const holdTimer = createTimer()
  const retryTimer = createTimer()
  let failures = 0
  let renewals = 0

  const delayOf = (key: string) => {
    const intent = current.get(key)
    return intent ? connection.delay(intent.command()) : 0
  }

  function offer(key: string) {
    const delay = delayOf(key)
    // Exactly 0 says that it costs nothing, and so takes nobody's turn.
    if (delay === 0 || (delay < 0 && held.size === 0)) return send(key)
    if (held.size === 0) hold(delay)
    held.add(key)
    current.get(key)?.onPostponed?.()
  }

  function hold(delay: number) {
    holdTimer.start(release, Math.min(delay, LONGEST_HOLD))
  }

  function release() {
    let first = true
    for (const key of held) {
      const delay = first ? 0 : delayOf(key)
      if (delay > 0) return hold(delay)
      first = false
      send(key)
    }
  }

  function send(key: string) {
    const intent = current.get(key)
    postponed.delete(key)
    held.delete(key)
    if (!intent || intent.withheld?.()) return
    if (!intent.undo) known.add(key)
    else if (!known.delete(key)) return void current.delete(key)
    const command = intent.command()
    /** Whether the reply is the last word: no later command or intent has taken this one's place. */
    const isFinal = () => lastSent.get(key) === command && lastSent.delete(key) && current.get(key) === intent
    const renewalsBefore = renewals
    lastSent.set(key, command)
    connection.send(
      command,
      (reply) => {
        if (!intent.undo && postponed.size === 0) failures = 0 // Commands are getting through.
        if (isFinal() && intent.undo) current.delete(key)
        intent.onOk?.(reply, command)
      },
      (error) => {
        if (!isFinal()) return
        if (error.code === "unavailable" || error.code === "rate_limited") return postpone(key)
        // A `recheck` can overtake the refusal that it outdates.
        if (error.code === "forbidden" && renewals > renewalsBefore) return offer(key)
        if (intent.undo) current.delete(key)
        if (error.code !== "offline") intent.onRefusal?.(error)
      },
    )
  }

  function postpone(key: string) {
    if (postponed.size === 0) retryTimer.start(retry, backoff(failures++))
    postponed.add(key)
    known.add(key)
    current.get(key)?.onPostponed?.()
  }

  function retry() {
    const keys = [...postponed]
    postponed.clear()
    keys.forEach(offer)
  }

  return {
    set(key: string, intent: Intent) {
      if (connection.status === "closed") return
      current.set(key, intent)
      offer(key)
    },

    postpone,

    renewed() {
      renewals++
      for (const [key, intent] of current) if (intent.renew?.()) offer(key)
    },

    /** Call it on each change of status. While offline, sending drops the undos and keeps the rest. */
    restore() {
      holdTimer.cancel()
      retryTimer.cancel()
      if (connection.status === "closed") current.clear()
      for (const keys of [held, postponed, known]) keys.clear()
      for (const key of [...current.keys()]) offer(key)
    },
  }
}
