// What the model test has published, what each listener has heard, and whether that keeps the rule.

export const KEPT = `
channels:
  - { match: "kept.*", keep: 30 }
  - { match: "metrics.*", keep: 1 }
`
/** The client publishes here without an echo, and nobody else does. */
export const NO_ECHO = "kept.own"

const keepOf = (channel) => ({ kept: 30, metrics: 1 })[channel.split(".")[0]] ?? 0
const matches = (name, channel) =>
  name.endsWith("*") ? channel.startsWith(name.slice(0, -1)) : name === channel

export function createLedger(channels) {
  /** By channel, in order: a message's number is its index. `at` is when its publish began. */
  const sent = new Map(channels.map((channel) => [channel, []]))
  const listeners = []
  /** By channel: messages that were heard with a cursor, as an application might store them. */
  const stored = new Map(channels.map((channel) => [channel, []]))
  /** Orders all that happens. */
  let clock = 0
  let keptSince = 0
  let newsSince = 0

  /** Returns how a listener has broken the rule on one channel. */
  function judge(listener, channel) {
    const { latest, history, heard, gaps, startedAt, stopped } = listener
    const messages = sent.get(channel)
    const own = heard.filter((each) => each.channel === channel)
    const gapBetween = (from, to) => gaps.some((at) => at > from && at < to)
    const owedSince = Math.min(startedAt, gaps[0] ?? Infinity)
    const lostBefore = (from, to, deadline) =>
      messages
        .slice(from, to)
        .find(({ at, accepted }) => accepted && (at > owedSince || from > 0) && !gapBetween(at, deadline))

    const sharesHistory = listeners.some((other) => other.name === listener.name && other.history)

    let previous = { number: -1 }
    for (const current of own) {
      // Without a cursor to go by, a history may overlap what was heard.
      const reopened = history
        ? messages[previous.number]?.plain &&
          (gapBetween(previous.at, current.at) || messages[current.number].plain)
        : latest &&
          current.number === previous.number &&
          (gapBetween(previous.at, current.at) || (sharesHistory && messages[current.number].plain))
      if (current.number <= previous.number && !reopened) return `${current.number} after ${previous.number}`
      const lost = !latest && lostBefore(previous.number + 1, current.number, current.at)
      if (lost) return `${lost.number} lost before ${current.number}`
      previous = current
    }
    if (stopped) return
    const newest = messages.findLast(({ accepted }) => accepted)
    const gone = newest?.deleted && newest === messages.at(-1)
    if (gone && (latest || history)) return listener.shown.has(channel) && "shows what was deleted"
    const admitted = newest?.plain && gapBetween(newest.at, Infinity) // No node may have been there to store it.
    const kept =
      keepOf(channel) > 0 &&
      newest?.at > keptSince &&
      !messages.slice(newest.number).some(({ deleted }) => deleted)
    if (
      (latest || history) &&
      kept &&
      !admitted &&
      (previous.number < newest.number || !listener.shown.has(channel))
    ) {
      return `shows ${previous.number}, and ${newest.number} is kept`
    }
    const lost = lostBefore(
      Math.max(previous.number + 1, latest ? (newest?.number ?? 0) : 0),
      Infinity,
      Infinity,
    )
    if (lost && (!latest || lost.at > owedSince)) return `${lost.number} lost in the end`
  }

  /** Returns how a first opening that met no fault was too short or too long. */
  function judgeOpening({ history, since, heard, gaps, joinedAt, syncs: [syncedAt] }, channel) {
    if (!history || since || !syncedAt || gaps[0] < syncedAt) return
    const count = heard.filter((each) => each.channel === channel && each.kept && each.at < syncedAt).length
    const all = sent.get(channel).filter(({ at }) => at < syncedAt)
    const doubtful = all.findLastIndex(({ at, deleted, plain }) => at < keptSince || deleted || plain)
    const before = all.slice(doubtful + 1).filter(({ acceptedAt }) => acceptedAt < joinedAt).length
    const least = Math.min(history, keepOf(channel), before)
    if (count < least || count > history) return `opened with ${count} of ${history}`
  }

  const channelsOf = ({ name }) => channels.filter((channel) => matches(name, channel))

  return {
    /** A plain one goes straight to Redis. One that fails may still be delivered. */
    async publish(channel, { plain, deleted }, send) {
      const message = { number: sent.get(channel).length, at: ++clock, plain, deleted, accepted: false }
      sent.get(channel).push(message)
      await send(message.number).then(
        () => Object.assign(message, { accepted: true, acceptedAt: ++clock }),
        () => {},
      )
    },

    /** A message that was heard a while ago, if there is one. */
    heardBefore: (channel, back) => stored.get(channel)?.at(-back),

    /** Runs a fault after which the messages that were kept may be gone. */
    async withKeptLost(fault) {
      await fault()
      keptSince = ++clock
    },

    /** `start` is the message whose cursor is given as `since`. */
    addListener(name, { latest, interval, history }, start) {
      const listener = {
        ...{ name, latest: latest || interval > 0, history, since: start, joinedAt: ++clock },
        ...{ heard: start ? [start] : [], gaps: [], syncs: [], startedAt: Infinity, stopped: false },
        /** The channels that a page would show. */
        shown: new Set(start ? [name] : []),
      }
      listeners.push(listener)
      return {
        onMessage({ channel, data, from, deleted, cursor, age }) {
          // A delete has no data, so its number is its sender's name.
          const heard = {
            channel,
            number: deleted ? Number(from) : data.number,
            at: ++clock,
            cursor,
            kept: age >= 0,
          }
          listener.heard.push(heard)
          listener.shown[deleted ? "delete" : "add"](channel)
          if (cursor && !deleted) stored.get(channel)?.push(heard)
        },
        onSynced(present) {
          const whole =
            (!start && listener.syncs.length === 0) || listener.gaps.at(-1) > (listener.syncs.at(-1) ?? 0)
          listener.syncs.push(++clock)
          listener.startedAt = Math.min(listener.startedAt, clock)
          for (const channel of listener.shown)
            if (whole && !present.includes(channel)) listener.shown.delete(channel)
        },
        onGap: () => listener.gaps.push(++clock),
        onStarted: () => history || start || Object.assign(listener, { startedAt: ++clock }),
        onStopped: () => Object.assign(listener, { stopped: true }),
      }
    },

    violations: () =>
      listeners.flatMap((listener, index) => {
        const faults = channelsOf(listener).map((channel) => [
          channel,
          judge(listener, channel) || judgeOpening(listener, channel),
        ])
        const waiting = !(listener.syncs.at(-1) > (listener.gaps.at(-1) ?? 0))
        if (listener.history && !listener.stopped && waiting) faults.push([listener.name, "not synced"])
        if (
          !listener.latest &&
          !listener.history &&
          listener.heard.some(({ channel }) => channel === NO_ECHO)
        ) {
          faults.push([NO_ECHO, "an echo"])
        }
        const who = `listener ${index} (${listener.name}${["latest", "history", "since"].map((option) => (listener[option] ? `, ${option}` : "")).join("")})`
        return faults.filter(([, fault]) => fault).map(([channel, fault]) => `${who} on ${channel}: ${fault}`)
      }),

    expectNews() {
      newsSince = ++clock
    },

    /** The channels on which some listener has heard nothing that was published after `expectNews`. */
    channelsNotHeard() {
      const isNews = (heard, channel) =>
        heard.channel === channel && sent.get(channel)[heard.number].at > newsSince
      const unheard = listeners
        .filter(({ stopped }) => !stopped)
        .flatMap((listener) =>
          channelsOf(listener).filter((channel) => !listener.heard.some((heard) => isNews(heard, channel))),
        )
      return [...new Set(unheard)]
    },
  }
}
