// What only the in-memory gateway has: its record, its time, and its refusal of what it does not model.
import { afterEach, beforeEach, expect, test, vi } from "vitest"
import { createTestGateway } from "../src/testing/index.ts"

let gateway = null
let heard = []
const hear = ({ data }) => heard.push(data)

beforeEach(() => {
  vi.useFakeTimers()
  gateway = createTestGateway({ channels: [{ match: "kept.*", keep: 5, ttl: 1000 }] })
  heard = []
})

afterEach(() => {
  gateway.close()
  const timers = vi.getTimerCount()
  vi.useRealTimers()
  expect(timers).toBe(0)
})

test("published lists what was accepted, as it was then", async () => {
  const alice = gateway.connect("alice", { grants: { publish: ["room.*"] } })
  const data = { count: 1 }
  const publishing = gateway.publish("kept.1", data)
  data.count++
  await publishing
  await alice.publish("room.1", "hi")
  await expect(alice.publish("other", 0)).rejects.toThrow("does not grant")
  await alice.delete("room.1")
  gateway.published()[0].data.count++
  expect(gateway.published()).toEqual([
    { channel: "kept.1", data: { count: 1 } },
    { channel: "room.1", from: "alice", data: "hi" },
    { channel: "room.1", from: "alice", data: null, deleted: true },
  ])
  expect(gateway.published("room.*")).toHaveLength(2)
})

test("steps that are not awaited keep their order", async () => {
  gateway.connect("alice").subscribe("room", hear, { onGap: () => heard.push("gap") })
  gateway.publish("room", 1)
  gateway.disconnect()
  gateway.publish("room", 2)
  gateway.reconnect()
  await gateway.publish("room", 3)
  expect(heard).toEqual([1, "gap", 3])
})

test("settle waits for a conversation between clients", async () => {
  for (const user of ["alice", "bob"]) {
    const client = gateway.connect(user)
    client.subscribe("room", async ({ data, from }) => {
      if (from === user || data === 50) return
      await client.publish("log", data)
      await client.publish("room", data + 1, { echo: false })
    })
  }
  await gateway.publish("room", 0)
  expect(gateway.published("room")).toHaveLength(101)
})

test("age, ttl and interval follow the fake clock", async () => {
  const alice = gateway.connect("alice")
  await gateway.publish("kept.1", "old")
  vi.advanceTimersByTime(600)
  await gateway.publish("kept.1", "new")
  vi.advanceTimersByTime(400)
  alice.subscribe("kept.1", ({ data, age }) => heard.push([data, age]), { history: 5 })
  alice.subscribe("room", hear, { interval: 100 })
  for (const data of [1, 2, 3]) await gateway.publish("room", data)
  await vi.advanceTimersByTimeAsync(99)
  expect(heard).toEqual([["new", 400], 1])
  await vi.advanceTimersByTimeAsync(1)
  await gateway.publish("room", 4)
  expect(heard).toEqual([["new", 400], 1, 3])
})

test("missed messages that have expired give a gap", async () => {
  gateway.connect("alice").subscribe("kept.1", hear, { onGap: () => heard.push("gap") })
  await gateway.disconnect()
  await gateway.publish("kept.1", 1)
  vi.advanceTimersByTime(1000)
  await gateway.reconnect()
  expect(heard).toEqual(["gap"])
})

test("a jump of the clock breaks no link, and mends none", async () => {
  const onError = ({ code }) => heard.push(code)
  const [alice, bob] = [gateway.connect("alice", { onError }), gateway.connect("bob", { onError })]
  await gateway.disconnect(bob)
  alice.onStatus((status) => heard.push(status))
  vi.advanceTimersByTime(3_600_000)
  await vi.advanceTimersByTimeAsync(60_000)
  expect([alice.status, bob.status, heard]).toEqual(["connected", "reconnecting", ["offline"]])
  await gateway.setGrants(bob, {})
  await gateway.reconnect(bob)
  await expect(bob.publish("room", 0)).rejects.toHaveProperty("code", "forbidden")
})

test("a user's clients share the byte limit, which refills", async () => {
  const [first, second] = [gateway.connect("alice"), gateway.connect("alice")]
  const large = "x".repeat(600_000)
  await first.publish("room", large)
  await expect(second.publish("room", large)).rejects.toHaveProperty("code", "rate_limited")
  vi.advanceTimersByTime(1000)
  expect(await second.publish("room", large)).toEqual({ receivers: 0 })
})

test("gateways share nothing, and change no global", async () => {
  const globals = () =>
    ["WebSocket", "fetch", "setTimeout", "requestAnimationFrame"].map((name) => globalThis[name])
  const before = globals()
  const other = createTestGateway()
  other.connect("alice").subscribe("room", hear)
  await other.settle()
  expect(await gateway.publish("room", 1)).toEqual({ receivers: 0 })
  expect(globals()).toEqual(before)
  other.close()
})

test.for([
  [() => createTestGateway({ authorizeUrl: "" }), 'does not model "authorizeUrl"'],
  [
    () => createTestGateway({ channels: [{ match: "*", keep: 1, webhook: true }] }),
    'does not model "webhook"',
  ],
  [() => createTestGateway({ channels: [{ match: "*", keep: 1, ttl: "5m" }] }), "a number of milliseconds"],
  [() => createTestGateway({ channels: [{ match: "*" }] }), "keep is undefined"],
  [() => createTestGateway({ channels: [{ keep: 1 }] }), 'a glob as "match"'],
  [() => gateway.connect({ user: "alice" }), "a user is a name"],
  [() => gateway.connect("alice", { token: "" }), 'does not model "token"'],
  [() => gateway.connect("alice", { grants: { admin: true } }), 'does not model "admin"'],
  [() => gateway.connect("alice", { grants: { subscribe: "*" } }), "a list of globs"],
  [() => gateway.connect(undefined, { grants: {} }), "neither a user nor a grant"],
  [() => Array.from({ length: 101 }, () => gateway.connect("alice")), "more than 100 clients"],
  [() => gateway.publish("room", 1, { from: "bob" }), 'does not model "from"'],
  [() => gateway.setGrants(gateway.connect(), {}), "no token to renew"],
  [() => gateway.disconnect("alice"), "not a client of this test gateway"],
  [() => gateway.close() ?? gateway.settle(), "is closed"],
  [() => gateway.close() ?? gateway.connect(), "is closed"],
])("misuse %# fails clearly", async ([misuse, message]) => {
  await expect(async () => misuse()).rejects.toThrow(message)
})

test("a fake queueMicrotask fails clearly", async () => {
  vi.useRealTimers().useFakeTimers({ toFake: ["queueMicrotask"] })
  const failure = await gateway.settle().catch((error) => error)
  vi.runAllTicks()
  expect(failure.message).toContain("needs the real queueMicrotask")
})
