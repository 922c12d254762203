import type { Connection } from "./connection.js"
import type { Report } from "./error.js"
import type { Intents } from "./intents.js"
import { createList } from "./list.js"
import { entryKey, groupPeople, type Topic } from "./people.js"
import { randomId } from "./random.js"
import type { Member } from "./subscription.js"
import type { Join } from "./subscriptions.js"
import { createTimer } from "./timer.js"
import type { Presence, PresenceListener, PresenceView, Typing } from "./types.js"
import { narrow } from "./view.js"

/** The gateway gathers changes for as long, so nobody would see the states in between. */
const STATE_THROTTLE = 50
const TYPING_THROTTLE = 2000
const TYPING_SILENCE = 3000

/** Presence and typing: each call listens to one topic of a channel, and may hold one entry in it. */
export function createRooms(connection: Connection, intents: Intents, join: Join) {
  const tag = randomId()
  /** The `clear` of each typing indicator that is showing, with its channel. */
  const typists = new Map<() => void, string>()
  let lastSerial = 0

  function enter(
    channel: string,
    topic: Topic,
    view: PresenceView,
    listener: PresenceListener,
    report: Report,
    ttl?: number,
    onEnd?: () => void,
  ): Presence {
    const key = entryKey(topic, tag, ++lastSerial)
    const throttle = createTimer()
    const list = createList(listener, report, view.limit === 0)
    let state: unknown
    /** The user whose state it is, which a guest must not be listed with. */
    let owner: string | undefined
    let nextTrackAt = 0
    let tracked = false
    let warned = false
    let ended = false

    function set(value: unknown) {
      if (value === undefined || ended) {
        throttle.cancel()
        if (tracked) intents.set(key, { command: () => ({ type: "untrack", channel, key }), undo: true })
        tracked = false
        nextTrackAt = 0
        return
      }
      // A copy, so that a value which is not JSON fails here and not on a later reconnect.
      state = JSON.parse(JSON.stringify(value))
      owner = connection.user
      const wait = nextTrackAt - performance.now()
      if (wait > 0) throttle.start(track, wait)
      else track()
    }

    function track() {
      throttle.cancel()
      nextTrackAt = performance.now() + STATE_THROTTLE
      tracked = true
      intents.set(key, {
        command: () => ({ type: "track", channel, key, state, ttl }),
        onOk() {
          warned = false
          owner = connection.user
        },
        withheld: () => !!owner && !connection.user,
        onRefusal(error) {
          if (warned || member.warned) return // One refusal of the channel is told once.
          warned = true
          report(error)
        },
        renew: () => true, // No event says that a narrower token has ended an entry.
      })
    }

    const member: Member = {
      report,
      view,
      onPresence(entries, total) {
        const people = groupPeople(entries, topic, connection.user, tag).filter(
          ({ self }) => !(topic && self),
        )
        list.show(narrow(people, view), total ?? people.length)
      },
      // Who was typing a moment ago is not worth holding.
      onInterrupt: (lasting) => (lasting || topic ? list.empty() : list.hold()),
      onEnd() {
        ended = true
        list.cancel()
        set(undefined)
        onEnd?.()
      },
    }
    const stop = join("channel", channel, member)
    return { set, stop }
  }

  function typing(channel: string, listener: PresenceListener, report: Report): Typing {
    const throttle = createTimer()
    const silence = createTimer()
    let throttled = false

    function rest() {
      throttled = false
      throttle.cancel()
      silence.cancel()
      typists.delete(clear)
    }

    function clear() {
      rest()
      set(undefined)
    }

    function keystroke() {
      typists.set(clear, channel)
      silence.start(clear, TYPING_SILENCE)
      if (throttled) return
      throttled = true
      throttle.start(() => (throttled = false), TYPING_THROTTLE)
      set(true)
    }

    // The ttl clears the entry when this client cannot, its link having gone silent.
    const { set, stop } = enter(
      channel,
      "typing",
      {},
      listener,
      report,
      TYPING_THROTTLE + TYPING_SILENCE,
      rest,
    )
    return { keystroke, clear, stop }
  }

  return {
    enter,
    typing,
    clearTyping(channel: string) {
      for (const [clear, name] of typists) if (name === channel) clear()
    },
  }
}
