import { guard, type Report, SluiceError } from "./error.js"
import type { Intents } from "./intents.js"
import type { Ok, PresenceEntry, SubscriptionEvent } from "./protocol.js"
import type { Message, PresenceView } from "./types.js"
import { widestView } from "./view.js"

export type Kind = "channel" | "pattern"

/** One call of `subscribe`, `watch`, `presence` or `typing`. */
export interface Member {
  report: Report
  onMessage?(message: Message): void
  /** Set for a member that wants presence. */
  view?: PresenceView
  /** `total` is given when the entries are only some of the channel's. */
  onPresence?(entries: PresenceEntry[], total?: number): void
  /** Delivery has stopped. `lasting` says that it is not about to resume. */
  onInterrupt?(lasting?: boolean): void
  /** Delivery has started, or works again. */
  onLive?(gap: boolean): void
  /** The member has been stopped, or the client closed. */
  onEnd?(): void
  /** Set, though perhaps to 0, for a member that wants only the newest values. */
  interval?: number | undefined
  /** Delivery has been interrupted since the member joined or last heard `onLive`. */
  missed?: boolean
  /** It missed something before it joined, which no replay covers. */
  resumed?: boolean | undefined
  /** It has heard of the present refusal. */
  warned?: boolean
}

/** A replay that has been cut off this often before its first message is given up, for `onGap`. */
const REPLAY_TRIES = 3

export type Subscription = ReturnType<typeof createSubscription>

export const keyOf = (kind: Kind, name: string | undefined) => `${kind} ${name}`

/** The one subscription on the wire that all members of a name share. */
export function createSubscription(kind: Kind, name: string, intents: Intents) {
  const members = new Set<Member>()
  /** The last message of each channel, for as long as nothing can have been missed since. */
  const newest = new Map<string, Message>()
  const prefix = kind === "pattern" ? "p" : ""
  let entries: Map<string, PresenceEntry> | undefined
  let total: number | undefined
  /** The `presence` option that the members need, and the one that `entries` follow, as text. */
  let wantedView: string | undefined
  let servedView: string | undefined
  /** The rest of a presence event is still to come. */
  let partial: true | undefined
  let cursor: string | undefined
  let replays = 0
  /** The options last asked for, as text. Empty while unsubscribed. */
  let asked = ""
  /** Raised by each unsubscribe, so that replies to earlier commands count for nothing. */
  let round = 0
  /** A subscribe has been confirmed; events before that belong to an earlier subscription. */
  let live = false
  /** The confirmed subscribe is a `latest` one, which skips messages and opens with old ones. */
  let lossy = false
  /** The gateway has said that an opening value may be missing or stale, which a latecomer must hear too. */
  let doubted = false
  let refused = false
  let postponed = false
  let remember = false
  let unheardBefore = 0

  /** A member that wants every message hears none until the gateway has confirmed that it skips none. */
  const waits = (member: Member) => lossy && member.onMessage && member.interval === undefined

  function tell(callback: (member: Member) => void, audience: Iterable<Member> = members) {
    for (const member of [...audience]) if (members.has(member)) guard(member.report, () => callback(member))
  }

  function noteWaiting() {
    for (const member of members) if (waits(member)) member.missed = true
  }

  /** Asks for the least lossy of the members' options, or for nothing if all of them can pause. */
  function update() {
    const all = [...members]
    const intervals = all.filter((member) => member.onMessage).map((member) => member.interval ?? -1)
    const interval = intervals.length > 0 ? Math.min(...intervals) : -1
    const presence = widestView(all.flatMap((member) => member.view ?? []))
    const snapshot = intervals.some((each) => each >= 0) || undefined
    const options = { presence, snapshot, ...(interval >= 0 && { latest: true, interval }) }
    const idle = all.every((member) => member.interval !== undefined && globalThis.document?.hidden)
    const wanted = idle ? "" : JSON.stringify(options)

    // A pattern may see any number of channels, so their values are held only for members that want them.
    remember = kind === "channel" || !!snapshot
    if (!remember) newest.clear()
    wantedView = JSON.stringify(presence)
    if (idle) for (const member of all) member.missed = true
    if (wanted === asked) return
    asked = wanted
    if (idle) unsubscribe()
    else subscribe(options)
  }

  function subscribe(options: { latest?: boolean }) {
    const myRound = round
    const view = wantedView
    intents.set(keyOf(kind, name), {
      // Only a subscribe that starts delivery may ask for a replay: a second one would repeat it.
      command: (alone) => ({
        type: `${prefix}subscribe`,
        [kind]: name,
        ...options,
        since: alone && !live && replays < REPLAY_TRIES ? cursor : undefined,
      }),
      onOk: (reply) => myRound === round && confirm(reply, !!options.latest, view),
      onRefusal: refuse,
      onPostponed: postpone,
      renew: () => refused,
    })
  }

  function unsubscribe() {
    round++
    forget()
    intents.set(keyOf(kind, name), {
      command: () => ({ type: `${prefix}unsubscribe`, [kind]: name }),
      undo: true,
    })
  }

  function confirm(reply: Ok, latest: boolean, view: string | undefined) {
    const starting = [...members].filter((member) => !live || waits(member))
    const turnsLossy = live && latest && !lossy
    cursor = latest ? undefined : reply.cursor // A snapshot's values come from before the reply's cursor.
    replays = reply.replayed ? replays + 1 : 0
    if (view !== servedView) entries = undefined // The new list follows.
    servedView = view
    lossy = latest
    refused = postponed = false
    live = true
    if (turnsLossy) noteWaiting()
    tell((member) => {
      if (waits(member)) return
      // One that wants the newest values opens anew, even beside a replay.
      begin(member, member.missed && !(reply.recovered && member.interval === undefined))
    }, starting)
    showPresence()
  }

  function begin(member: Member, missed?: boolean) {
    const gap = missed || member.resumed
    member.missed = member.resumed = member.warned = false
    member.onLive?.(!!gap)
  }

  function postpone() {
    postponed = true
    if (live) noteWaiting()
    else interrupt()
  }

  function refuse(error: SluiceError) {
    refused = true
    forget()
    tell((member) => {
      if (!member.warned) member.report(error)
      member.warned = true
    })
  }

  function forget() {
    cursor = undefined
    interrupt(true)
  }

  function interrupt(lasting?: boolean) {
    live = lossy = doubted = false
    newest.clear()
    for (const member of members) member.missed = true
    entries = undefined
    tell((member) => member.onInterrupt?.(lasting))
  }

  function showPresence(audience?: Member[]) {
    const list = entries && !partial && servedView === wantedView && [...entries.values()]
    if (list) tell((member) => member.onPresence?.(list, total), audience)
  }

  function deliver(message: Message & { snapshot?: true }) {
    const { channel, snapshot } = message
    if (snapshot) {
      // Each change of options brings a new snapshot, of values that the members may have already.
      if (newest.has(channel) && message.cursor === newest.get(channel)?.cursor) return
    } else if (kind === "channel" && !lossy) {
      cursor = message.cursor ?? cursor
      replays = 0
    }
    if (remember) newest.set(channel, message)
    tell((member) => (member.interval === undefined && (lossy || snapshot)) || member.onMessage?.(message))
  }

  function receive(event: SubscriptionEvent) {
    if (!live) return
    switch (event.type) {
      case "message":
      case "pmessage":
        return deliver(event)
      case "presence":
        partial = event.more
        total = servedView === "true" ? undefined : event.total
        if (event.reset) entries = new Map()
        for (const id of event.gone ?? []) entries?.delete(id)
        for (const entry of event.set ?? []) {
          entries?.delete(entry.id) // The newest change goes last.
          entries?.set(entry.id, entry)
        }
        return showPresence()
      case "gap":
        doubted = !!event[kind]
        newest.clear()
        noteWaiting()
        return tell((member) => waits(member) || member.onLive?.(true))
      case "unsubscribed":
        if (event.code !== "unavailable") {
          return refuse(new SluiceError(event.code, `the gateway ended the subscription to "${name}"`))
        }
        intents.postpone(keyOf(kind, name))
        return interrupt()
    }
  }

  /** Gives a latecomer what the others got when the subscription opened. */
  function welcome(member: Member, opening: Message[]) {
    if (!live || waits(member)) return
    tell(() => begin(member, doubted && member.interval !== undefined), [member])
    showPresence([member])
    for (const message of opening) {
      // If a newer one has come since it joined, it has that.
      if (newest.get(message.channel) === message) tell(() => member.onMessage?.(message), [member])
    }
  }

  return {
    members,
    update,
    interrupt,
    receive,
    /** `unheard` counts the client's messages without an echo, which may have outdated the values held here. */
    add(member: Member, unheard: number) {
      if (member.interval !== undefined && unheard !== unheardBefore) [asked, unheardBefore] = ["?", unheard]
      members.add(member)
      if (postponed) postpone()
      if (refused) asked = "?" // Asking again gives the newcomer its own answer.
      const opening = member.interval === undefined ? [] : [...newest.values()]
      if (live) queueMicrotask(() => welcome(member, opening))
      update()
    },
  }
}
