import { guard, type Report, SluiceError } from "./error.js"
import { type Histories, hold, take, unheardOf } from "./history.js"
import type { Intents } from "./intents.js"
import type { Command, Ok, PresenceEntry, SubscriptionEvent } from "./protocol.js"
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
  /** How many kept messages of each channel it opens with. */
  history?: number | undefined
  /** With `history`: the cursor of the last message that it has heard on each channel. */
  heard?: Map<string, string | undefined> | undefined
  /** Its place, while that is not the subscription's. "" is before its history, which no cursor leads to. */
  since?: string | undefined
  onSynced?: ((channels: string[]) => void) | undefined
  /** It hears nothing until a subscribe is confirmed that brings its history or its replay. */
  behind?: boolean
  /** An opening has begun for it, and not yet ended. */
  syncing?: boolean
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
  const histories: Histories = new Map()
  const prefix = kind === "pattern" ? "p" : ""
  let entries: Map<string, PresenceEntry> | undefined
  let total: number | undefined
  /** The `presence` option that the members need, and the one that `entries` follow, as text. */
  let wantedView: string | undefined
  let servedView: string | undefined
  /** The rest of a presence event is still to come. */
  let partial: true | undefined
  /** Where the members are that have no `since` of their own. */
  let cursor: string | undefined
  let replays = 0
  /** How many messages of a replay are still to come. */
  let toReplay = 0
  /** The confirmed subscribe has `history`. */
  let withHistory = false
  /** `synced` has ended the last opening. */
  let opened = false
  /** The options last asked for are not yet confirmed. */
  let asking = false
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
  const waits = (member: Member) =>
    member.behind || (lossy && member.onMessage && member.interval === undefined)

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
    const history = Math.max(...all.map((member) => member.history ?? 0), 0) || undefined
    const synced = all.some((member) => member.history || member.onSynced) || undefined
    const options = { presence, snapshot, history, synced, ...(interval >= 0 && { latest: true, interval }) }
    const idle = all.every((member) => member.interval !== undefined && globalThis.document?.hidden)
    const wanted = idle ? "" : JSON.stringify(options)

    // A pattern may see any number of channels, so their values are held only for members that want them.
    remember = kind === "channel" || !!(snapshot || history)
    if (!remember) newest.clear()
    wantedView = JSON.stringify(presence)
    if (idle) for (const member of all) member.missed = true
    if (wanted === asked && (asking || !live || !all.some((member) => member.behind))) return
    asked = wanted
    if (idle) unsubscribe()
    else subscribe(options)
  }

  function subscribe(options: object) {
    const myRound = round
    const wanted = asked
    asking = true
    intents.set(keyOf(kind, name), {
      // Members that are at different places take turns, since a subscribe has one `since`.
      command: () => ({
        type: `${prefix}subscribe`,
        [kind]: name,
        ...options,
        since: [...members].find((member) => member.behind && member.since)?.since,
      }),
      onOk(reply, command) {
        if (myRound !== round) return
        asking = wanted !== asked
        confirm(reply, command)
      },
      onRefusal: refuse,
      onPostponed: postpone,
      renew: () => refused,
    })
  }

  function unsubscribe() {
    round++
    interrupt(true)
    intents.set(keyOf(kind, name), {
      command: () => ({ type: `${prefix}unsubscribe`, [kind]: name }),
      undo: true,
    })
  }

  function confirm(reply: Ok, { latest, presence, history, since }: Command) {
    // Live messages wait behind a history, and are lost with it if a subscribe cuts it short.
    const cut = withHistory && !opened
    if (cut) for (const member of members) member.missed ||= !waits(member) && member.since !== ""
    const starting = [...members].filter(
      (member) =>
        !live || cut || waits(member) || (history && member.syncing && member.interval !== undefined),
    )
    const turnsLossy = live && latest && !lossy
    const view = JSON.stringify(presence)
    // A snapshot's values come from before the reply's cursor.
    if (latest || lossy || !live) cursor = latest ? undefined : reply.cursor
    toReplay = reply.replayed ?? 0
    replays = toReplay && replays + 1
    if (view !== servedView) entries = undefined // The new list follows.
    servedView = view
    lossy = !!latest
    withHistory = !!history
    refused = postponed = opened = false
    live = true
    histories.clear()
    if (turnsLossy) noteWaiting()
    tell((member) => {
      if (member.since && member.since !== since) return
      if (member.since && reply.recovered) {
        member.behind = member.missed = false
        if (!toReplay) member.since = undefined
      } else {
        member.since = member.history ? "" : undefined
        // The gateway's opening yields to another member's replay.
        member.behind = reply.recovered
          ? !!(member.history || (history && member.interval !== undefined))
          : (member.history as number) > ((history as number) ?? 0)
      }
      if (!waits(member)) begin(member, member.missed)
    }, starting)
    showPresence()
    update()
  }

  function begin(member: Member, missed?: boolean) {
    const gap = missed || member.resumed
    member.missed = member.resumed = member.warned = false
    member.syncing = true
    member.onLive?.(!!gap)
  }

  function postpone() {
    postponed = true
    if (live) noteWaiting()
    else interrupt()
  }

  function refuse(error: SluiceError) {
    refused = true
    interrupt(true)
    tell((member) => {
      if (!member.warned) member.report(error)
      member.warned = true
    })
  }

  function interrupt(lasting?: boolean) {
    const givesUp = lasting || replays >= REPLAY_TRIES
    if (givesUp) cursor = undefined
    for (const member of members) {
      if (live && !waits(member) && member.interval === undefined) member.since ??= cursor
      if (givesUp) member.since = undefined
      member.behind = !!(member.since || member.history)
      member.missed = true
    }
    live = lossy = doubted = withHistory = false
    newest.clear()
    entries = undefined
    tell((member) => member.onInterrupt?.(lasting))
  }

  function showPresence(audience?: Member[]) {
    const list = entries && !partial && servedView === wantedView && [...entries.values()]
    if (list) tell((member) => member.onPresence?.(list, total), audience)
  }

  function hand(member: Member, message: Message) {
    // A gateway that knows no `history` opens a `latest` subscription with the same value again.
    if (message.cursor && message.cursor === member.heard?.get(message.channel)) return
    member.since = toReplay ? message.cursor : undefined
    if (message.deleted) member.heard?.delete(message.channel)
    else member.heard?.set(message.channel, message.cursor)
    member.onMessage?.(message)
  }

  function advance(message: Message) {
    if (kind === "channel" && !lossy) cursor = message.cursor ?? cursor
  }

  function deliver(message: Message, snapshot?: boolean, audience?: Member[]) {
    const { channel } = message
    // Each change of options brings a new snapshot, of values that the members may have already.
    const known = snapshot && newest.has(channel) && message.cursor === newest.get(channel)?.cursor
    const skips = ({ interval, heard }: Member) => interval === undefined || (known && !heard)
    if (!snapshot) advance(message)
    if (message.deleted) newest.delete(channel)
    else if (remember && !known) newest.set(channel, message)
    tell((member) => waits(member) || (snapshot && skips(member)) || hand(member, message), audience)
  }

  /** Gives each member its part of one channel's history. */
  function release(channel: string) {
    const messages = take(histories, channel)
    if (!messages) return
    const last = messages.at(-1) as Message
    advance(last)
    tell((member) => {
      if (!member.syncing || waits(member)) return
      for (const message of unheardOf(messages, member)) tell(() => hand(member, message), [member])
    })
    deliver(
      last,
      true,
      [...members].filter((member) => !member.history),
    )
  }

  function sync(audience?: Member[]) {
    tell((member) => {
      // The opening that it needs may be that of the subscribe which is on its way.
      if (!member.syncing || waits(member) || (asking && !member.history)) return
      member.syncing = false
      member.since = undefined
      member.onSynced?.([...newest.keys()])
    }, audience)
  }

  function receive(event: SubscriptionEvent) {
    if (!live) return
    switch (event.type) {
      case "message":
      case "pmessage":
        if (toReplay) {
          replays = 0
          if (!--toReplay) advance(event)
          return tell((member) => member.since && !member.behind && hand(member, event))
        }
        if (withHistory && event.age !== undefined) return hold(histories, event)
        release(event.channel)
        return deliver(event, event.snapshot)
      case "synced":
        for (const channel of histories.keys()) release(channel)
        opened = true
        return sync()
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
        toReplay = 0
        opened = false // The opening starts again.
        histories.clear()
        noteWaiting()
        return tell((member) => {
          if (waits(member)) return
          member.since &&= undefined
          begin(member, true)
        })
      case "unsubscribed":
        if (event.code !== "unavailable") {
          return refuse(new SluiceError(event.code, `the gateway ended the subscription to "${name}"`))
        }
        intents.postpone(keyOf(kind, name))
        return interrupt()
    }
  }

  /** Gives a latecomer what the others got when the subscription opened. */
  function welcome(member: Member, values: Message[]) {
    if (!live || waits(member)) return
    tell(() => begin(member, doubted && member.interval !== undefined), [member])
    showPresence([member])
    for (const message of values) {
      // If a newer one has come since it joined, it has that.
      if (newest.get(message.channel) === message) tell(() => member.onMessage?.(message), [member])
    }
    if (opened) sync([member])
  }

  return {
    members,
    update,
    interrupt,
    receive,
    /** `unheard` counts the client's messages without an echo, which may have outdated the values held here. */
    add(member: Member, unheard: number) {
      if (member.interval !== undefined && unheard !== unheardBefore) [asked, unheardBefore] = ["?", unheard]
      // One that joins in an outage catches up with the others.
      if (!live && !member.history && member.interval === undefined) member.since ??= cursor
      member.behind = !!(member.since || member.history)
      member.missed ||= !!member.since
      members.add(member)
      if (postponed) postpone()
      if (refused) asked = "?" // Asking again gives the newcomer its own answer.
      const values = member.interval === undefined ? [] : [...newest.values()]
      if (live) queueMicrotask(() => welcome(member, values))
      update()
    },
  }
}
