// Each test runs twice: on the in-memory gateway and on the binary.
import { test as base, describe } from "vitest"
import { createTestGateway } from "../src/testing/index.ts"
import { GUEST, startRealGateway } from "./testing-kit"

const channels = [
  { match: "kept.not", keep: 0 },
  { match: "kept.*", keep: 3 },
  { match: "metrics.*", keep: 1 },
  { match: "brief.*", keep: 3, ttl: 1 },
]

const STARTS = { "in memory": createTestGateway, "the binary": startRealGateway }

/** A listener that notes messages, gaps, the ends of openings and errors in one list. */
function record() {
  const log = []
  const messages = []
  function hear(message) {
    messages.push(message)
    log.push(message.deleted ? "deleted" : message.data)
  }
  const options = { onGap: () => log.push("gap"), onError: ({ code }) => log.push(code) }
  return { log, messages, hear, options, synced: { ...options, onSynced: () => log.push("synced") } }
}

const codeOf = (promise) =>
  promise.then(
    () => "ok",
    ({ code }) => code,
  )

describe.each(Object.keys(STARTS))("%s", (kind) => {
  const test = base.extend({
    async gateway({ task }, use) {
      const gateway = await STARTS[kind]({ channels }, task.context.expect)
      await use(gateway)
      await gateway.close()
    },

    /** In memory, `settle` must be enough. The binary sends openings and presence when it gets to them. */
    soon: ({ task, gateway }, use) =>
      use((read) => {
        const { expect } = task.context
        return kind === "in memory" ? expect(gateway.settle().then(read)).resolves : expect.poll(read)
      }),
  })

  test("a client connects as its user, or as nobody", async ({ gateway, expect }) => {
    const [alice, guest] = [gateway.connect("alice"), gateway.connect(undefined, { grants: GUEST })]
    const { messages, hear } = record()
    alice.subscribe("public.1", hear)
    expect(alice.status).toBe("connecting")
    await gateway.publish("public.1", 1)
    await guest.publish("public.1", 2)
    await alice.publish("public.1", { at: new Date(0), gone: undefined })
    expect([alice.status, alice.user, guest.user]).toEqual(["connected", "alice", undefined])
    expect(messages).toEqual([
      { type: "message", channel: "public.1", data: 1 },
      { type: "message", channel: "public.1", data: 2, anonymous: true },
      { type: "message", channel: "public.1", data: { at: "1970-01-01T00:00:00.000Z" }, from: "alice" },
    ])
    expect(await codeOf(guest.publish("room", 0))).toBe("forbidden")
  })

  test("each matching subscription gets a copy, until it stops", async ({ gateway, expect }) => {
    const alice = gateway.connect("alice")
    const { messages, hear } = record()
    const stop = alice.psubscribe("room.[0-9]", hear)
    alice.subscribe("room.1", hear)
    expect(await gateway.publish("room.1", 1)).toEqual({ receivers: 2 })
    expect(await gateway.publish("room.x", 2)).toEqual({ receivers: 0 })
    stop()
    expect(await gateway.publish("room.1", 3)).toEqual({ receivers: 1 })
    expect(messages.map(({ data, pattern }) => [data, pattern])).toEqual([
      [1, undefined],
      [1, "room.[0-9]"],
      [3, undefined],
    ])
  })

  test("echo and exclude leave a client out, also of its replay", async ({ gateway, expect }) => {
    const [alice, bob] = [gateway.connect("alice"), gateway.connect("bob")]
    const [own, other] = [record(), record()]
    alice.subscribe("kept.1", own.hear, own.options)
    bob.subscribe("kept.1", other.hear)
    await gateway.settle()
    await gateway.publish("kept.1", 1, { exclude: alice.session })
    await gateway.publish("kept.1", 2)
    expect(await alice.publish("kept.1", 3, { echo: false })).toEqual({ receivers: 1 })
    await gateway.disconnect(alice)
    await gateway.publish("kept.1", 4)
    await gateway.reconnect(alice)
    await gateway.settle()
    expect([own.log, other.log]).toEqual([
      [2, 4],
      [1, 2, 3, 4],
    ])
  })

  test("history and latest open with what the first matching rule keeps", async ({
    gateway,
    soon,
    expect,
  }) => {
    for (const data of [1, 2, 3, 4]) await gateway.publish("kept.b", data)
    for (const channel of ["kept.a", "kept.not", "room"]) await gateway.publish(channel, channel)
    const alice = gateway.connect("alice")
    const [all, two, latest] = [record(), record(), record()]
    alice.psubscribe("*", all.hear, { ...all.synced, history: 10 })
    alice.subscribe("kept.b", two.hear, { ...two.synced, history: 2 })
    alice.psubscribe("kept.*", latest.hear, { ...latest.synced, latest: true })
    await soon(() => [all.log, two.log, latest.log]).toEqual([
      ["kept.a", 2, 3, 4, "synced"],
      [3, 4, "synced"],
      ["kept.a", 4, "synced"],
    ])
    await gateway.publish("kept.b", 5)
    expect(two.messages.map(({ age }) => typeof age)).toEqual(["number", "number", "undefined"])
    for (const { cursor } of two.messages) expect(cursor).toMatch(/^[\w-]{27}$/)
  })

  test("since replays from a cursor, or gives a gap", async ({ gateway, soon }) => {
    const first = record()
    gateway.connect("alice").subscribe("kept.1", first.hear)
    for (const data of [1, 2, 3, 4, 5]) await gateway.publish("kept.1", data)
    function resume(channel, since) {
      const { log, hear, synced } = record()
      const stop = bob.subscribe(channel, hear, { ...synced, since })
      return (expected) =>
        soon(() => log)
          .toEqual(expected)
          .then(stop)
    }
    const bob = gateway.connect("bob")
    const [one, two] = first.messages.map(({ cursor }) => cursor)
    await resume("kept.1", two)([3, 4, 5, "synced"])
    await resume("kept.1", one)(["gap", "synced"])
    await resume("kept.2", two)(["gap", "synced"])
    await resume("kept.1", "garbled")(["gap", "synced"])
  })

  test("a deletion is heard, and empties later openings", async ({ gateway, soon }) => {
    const [early, late] = [record(), record()]
    gateway.connect("alice").subscribe("kept.1", early.hear)
    await gateway.publish("kept.1", 1)
    await gateway.delete("kept.1")
    await gateway.publish("kept.1", 2)
    gateway.connect("bob").subscribe("kept.1", late.hear, { ...late.synced, history: 5 })
    await soon(() => [early.log, late.log]).toEqual([
      [1, "deleted", 2],
      [2, "synced"],
    ])
  })

  test("a message goes after its ttl", async ({ gateway, soon, expect }) => {
    await gateway.publish("brief.1", 1)
    const published = Date.now()
    await expect.poll(() => Date.now() - published).toBeGreaterThan(2)
    const { log, hear, synced } = record()
    gateway.connect("alice").subscribe("brief.1", hear, { ...synced, history: 5 })
    await soon(() => log).toEqual(["synced"])
  })

  test("an interval passes the first value at once, and the last in the end", async ({
    gateway,
    soon,
    expect,
  }) => {
    const [slow, quick] = [record(), record()]
    gateway.connect("alice").subscribe("metrics.a", slow.hear, { ...slow.synced, interval: 3_600_000 })
    gateway.connect("bob").subscribe("metrics.a", quick.hear, { interval: 30 })
    await soon(() => slow.log).toEqual(["synced"])
    for (const data of [1, 2, 3]) await gateway.publish("metrics.a", data)
    await expect.poll(() => quick.log.at(-1)).toBe(3)
    await soon(() => slow.log).toEqual(["synced", 1])
  })

  test("a broken link shows in status, and ends in a replay or a gap", async ({ gateway, soon, expect }) => {
    const alice = gateway.connect("alice")
    const statuses = []
    const [room, kept, overrun] = [record(), record(), record()]
    alice.onStatus((status) => statuses.push(status))
    alice.subscribe("room", room.hear, room.options)
    alice.subscribe("kept.1", kept.hear, kept.options)
    alice.subscribe("kept.2", overrun.hear, overrun.options)
    alice.watch("watched", () => room.log.push("fetch"))
    await gateway.disconnect()
    expect(await codeOf(alice.publish("room", 0))).toBe("offline")
    for (const channel of ["room", "kept.1"]) await gateway.publish(channel, "missed")
    for (const data of [1, 2, 3, 4]) await gateway.publish("kept.2", data)
    await gateway.reconnect()
    await soon(() => [room.log, kept.log, overrun.log]).toEqual([
      ["fetch", "gap", "fetch"],
      ["missed"],
      ["gap"],
    ])
    expect(statuses).toEqual(["connected", "reconnecting", "connected"])
  })

  test("a client that starts in an outage waits for its end", async ({ gateway, expect }) => {
    await gateway.disconnect()
    const alice = gateway.connect("alice")
    const { log, hear, options } = record()
    alice.subscribe("room", hear, options)
    await gateway.publish("room", 1)
    expect(alice.status).toBe("reconnecting")
    await gateway.reconnect()
    await gateway.publish("room", 2)
    expect(log).toEqual(["gap", 2])
  })

  test("grants refuse, and a renewal starts and ends subscriptions", async ({ gateway, expect }) => {
    const alice = gateway.connect("alice", { grants: { subscribe: ["org.1.*"] } })
    const [own, inside, wider, other] = [record(), record(), record(), record()]
    alice.subscribe("org.1.a", own.hear, own.options)
    alice.psubscribe("org.1.a*", inside.hear, inside.options)
    alice.psubscribe("org.1*", wider.hear, wider.options)
    alice.subscribe("org.2.a", other.hear, other.options)
    await gateway.publish("org.1.a", 1)
    await expect(alice.publish("org.1.a", 0)).rejects.toThrow('the token does not grant publish on "org.1.a"')
    await gateway.setGrants(alice, { subscribe: ["org.2.*"] })
    for (const channel of ["org.1.a", "org.2.a"]) await gateway.publish(channel, 2)
    expect([own.log, inside.log, wider.log, other.log]).toEqual([
      [1, "forbidden"],
      [1, "forbidden"],
      ["forbidden"],
      ["forbidden", "gap", 2],
    ])
  })

  test("presence follows people, their tabs and their links", async ({ gateway, soon }) => {
    const [alice, bob, bobAgain] = ["alice", "bob", "bob"].map((user) => gateway.connect(user))
    const seen = {}
    const show =
      (name) =>
      (people, { total }) => {
        seen[name] = [
          total,
          ...people.map(({ user, self, state, sessions }) => [user, self, state, sessions]),
        ]
      }
    alice.presence("room", show("all"), { state: "here", onError: ({ code }) => (seen.error = code) })
    await soon(() => seen.all).toEqual([1, ["alice", true, "here", 1]])
    bob.presence("room", show("count"), { state: "first", limit: 0 })
    await gateway.settle()
    const second = bobAgain.presence("room", show("named"), { state: "second", users: ["alice"] })
    await soon(() => seen).toEqual({
      all: [2, ["alice", true, "here", 1], ["bob", false, "second", 2]],
      count: [2],
      named: [2, ["alice", false, "here", 1]],
    })
    second.stop()
    await soon(() => seen.all[2]).toEqual(["bob", false, "first", 1])
    await gateway.disconnect(bob)
    await soon(() => seen.all[0]).toBe(1)
    await gateway.reconnect(bob)
    await soon(() => seen.all[0]).toBe(2)
    await gateway.setGrants(alice, { subscribe: ["room"] })
    await soon(() => [seen.error, seen.all]).toEqual(["forbidden", [1, ["bob", false, "first", 1]]])
  })

  test("typing shows to others, and a message clears it", async ({ gateway, soon }) => {
    const [alice, bob] = [gateway.connect("alice"), gateway.connect("bob")]
    let typists = null
    alice.typing("room", (people) => (typists = people.map(({ user }) => user)))
    const { keystroke } = bob.typing("room", () => {})
    await soon(() => {
      keystroke()
      return gateway.settle().then(() => typists)
    }).toEqual(["bob"])
    await bob.publish("room", "hi")
    await soon(() => typists).toEqual([])
  })

  test("bad input is refused with the same code", async ({ gateway, expect }) => {
    const alice = gateway.connect("alice")
    const nested = (depth) => JSON.parse("[".repeat(depth) + "]".repeat(depth))
    await gateway.settle()
    for (const [channel, data, code] of [
      ["", 1, "bad_request"],
      ["é".repeat(256), 1, "ok"],
      ["é".repeat(257), 1, "bad_request"],
      ["\ud800", 1, "bad_request"],
      [7, 1, "bad_request"],
      [undefined, 1, "bad_request"],
      ["room", undefined, "bad_request"],
      ["room", null, "ok"],
      ["room", nested(512), "ok"],
      ["room", nested(513), "bad_request"],
      ["room", "x".repeat(1 << 20), "too_large"],
    ]) {
      const codes = [await codeOf(alice.publish(channel, data)), await codeOf(gateway.publish(channel, data))]
      expect(codes, `${channel}`).toEqual([code, code])
    }
  })

  test("the default limits bind", async ({ gateway, expect }) => {
    const errors = []
    const onError = ({ code, message }) => errors.push(`${code}: ${message}`)
    const [alice, bob] = [gateway.connect("alice", { onError }), gateway.connect("bob", { onError })]
    alice.presence("large", () => {}, { state: "x".repeat(4095) })
    for (let i = 0; i < 17; i++) alice.presence("room", () => {}, { state: i })
    for (let i = 0; i < 257; i++) alice.psubscribe(`${i}.*`, () => {})
    await gateway.settle()
    for (let i = 0; i < 1001; i++) bob.subscribe(`${i}`, () => {})
    await expect
      .poll(() => errors)
      .toEqual([
        "too_large: a state is at most 4096 bytes, and this one is 4097",
        "too_many: too many presence entries: a session may have 16 keys in one channel",
        "too_many: the user would have more than 256 different patterns, which is max-user-patterns",
        "too_many: the session would have more than 1000 subscriptions, which is max-subscriptions",
      ])
  })

  test("a listener that answers itself for ever meets the rate limit", async ({ gateway, expect }) => {
    const alice = gateway.connect("alice")
    // Each message makes two, so that the flood outruns the limit's refill on any machine.
    const code = await new Promise((resolve) => {
      const answer = () => alice.publish("loop", 0).catch((error) => resolve(error.code))
      alice.subscribe("loop", () => [answer(), answer()])
      answer()
    })
    alice.close()
    expect(code).toBe("rate_limited")
  })
})
