// Random commands go to the in-memory gateway and to the binary, and each must bring the same events.
// TESTING_SEEDS=200 runs more seeds.
import { once } from "node:events"
import { test } from "vitest"
import { covers, matches } from "../src/testing/glob.ts"
import { createHub, DELETION } from "../src/testing/hub.ts"
import { openSession } from "../src/testing/session.ts"
import { createDice } from "./dice"
import { publishAsBackend, startWithRules } from "./testing-kit"

const SEEDS = Array.from({ length: Number(process.env.TESTING_SEEDS ?? 6) }, (_, i) => i + 1)
const STEPS = 200
const RULES = [
  { match: "a.not", keep: 0 },
  { match: "a.*", keep: 3 },
  { match: "b.*", keep: 1 },
]
const CHANNELS = ["a.1", "a.1", "a.1", "a.é", "a.not", "b.1", "room"]
const PATTERNS = ["*", "a.*", "?.1", "[ab].??"]
const USERS = ["ann", "ann", "bob", "cy"]
const EVERYTHING = { subscribe: ["*"], publish: ["*"] }
const GRANTS = [
  EVERYTHING,
  EVERYTHING,
  EVERYTHING,
  { subscribe: ["a.*"], presence: ["a.1"] },
  { publish: ["b.*"] },
  {},
]
const VIEWS = [true, true, { limit: 0 }, { limit: 1 }, { limit: 2 }, { users: ["ann", "cy"] }]

async function dial(gateway, hear) {
  const socket = new WebSocket(gateway.wsUrl)
  socket.onmessage = ({ data }) => hear(JSON.parse(data))
  await once(socket, "open")
  return { run: (command) => socket.send(JSON.stringify(command)), close: () => socket.close() }
}

/** What one user's connection has heard, without what is random. Presence is gathered over time, so only its result counts. */
function createEar(cursors, sessionNames) {
  const events = []
  const lists = new Map()

  function hear({ cursor, age, session, expiresIn: _, ...event }) {
    if (session) sessionNames.set(session, sessionNames.get(session) ?? sessionNames.size)
    if (cursor) event.number = Number(Buffer.from(cursor, "base64url").readBigUint64BE(8))
    if (cursor && event.channel) cursors.set(event.number, cursor)
    if (age !== undefined) event.stored = true
    if (event.type !== "presence") return events.push(event)
    const entries = (!event.reset && lists.get(event.channel)?.entries) || new Map()
    for (const id of event.gone ?? []) entries.delete(id)
    for (const { id, session, ...entry } of event.set ?? []) {
      entries.set(id, JSON.stringify([sessionNames.get(session), entry.user, entry.key, entry.state]))
    }
    lists.set(event.channel, { total: event.total, entries })
  }

  /** Only the events of one subscription have an order. A reply goes with the name that its command gave. */
  function read(name) {
    const streamOf = (event) => (event.id ? name : (event.pattern ?? event.channel ?? ""))
    return {
      events: Object.fromEntries(
        events.map(streamOf).map((stream) => [stream, events.filter((event) => streamOf(event) === stream)]),
      ),
      lists: Object.fromEntries(
        [...lists].map(([channel, { total, entries }]) => [
          channel,
          [total, ...[...entries.values()].sort()],
        ]),
      ),
    }
  }

  return { hear, read, events }
}

function createSide(ends) {
  const cursors = new Map()
  const sessionNames = new Map()
  return {
    ...ends,
    cursors,
    sessionNames,
    sessions: [],
    ears: USERS.map(() => createEar(cursors, sessionNames)),
  }
}

function memorySide() {
  const hub = createHub(RULES)
  return createSide({
    dial: (hear) => openSession(hub, {}, (event) => hear(JSON.parse(JSON.stringify(event)))),
    token: (user, grants) => JSON.stringify({ user, grants }),
    publish: ({ channel, data }) => hub.publish({ message: { channel, ...(data ? { data } : DELETION) } }),
    awaitSessions() {},
    close: hub.close,
  })
}

async function realSide(expect) {
  const gateway = await startWithRules(RULES)
  const entries = async (channel) => (await gateway.api("GET", `/api/presence?channel=${channel}`)).items
  return createSide({
    dial: (hear) => dial(gateway, hear),
    token: (sub, grants) => gateway.token({ sub, ...grants }),
    publish: ({ channel, data }) =>
      publishAsBackend(gateway, { channel, ...(data ? { data } : { delete: true }) }),
    /** Waits until only so many are left, and nothing of the others. */
    awaitSessions: (count) =>
      expect
        .poll(async () => {
          const { items } = await gateway.api("GET", "/api/sessions")
          const listed = (await Promise.all(CHANNELS.map(entries))).flat()
          return new Set([...items.map(({ id }) => id), ...listed.map(({ session }) => session)]).size
        })
        .toBe(count),
    close: () => gateway.stop(),
  })
}

function randomCommand({ below, pick }, serial) {
  const maybe = (odds, value) => (below(odds) === 0 ? value : undefined)
  const channel = pick(CHANNELS)
  function opening(others) {
    const stored = {
      latest: maybe(5, true),
      interval: maybe(8, 3_600_000),
      snapshot: maybe(4, true),
      history: maybe(3, 1 + below(4)),
    }
    // Without `synced` nothing says when the binary has read its store, and the next step could overtake that.
    const opens = Object.values({ ...stored, ...others }).some(Boolean)
    return { ...stored, ...others, synced: opens || maybe(2, true) }
  }
  const subscribe = () => ({
    type: "subscribe",
    channel,
    ...opening({ presence: maybe(2, pick(VIEWS)) }),
    back: maybe(2, below(6)),
  })
  const publish = () => ({ type: "publish", channel, data: serial, echo: maybe(4, false) })
  const track = () => ({ type: "track", channel, key: pick(["", "k"]), state: below(3) })
  return pick([
    ...[subscribe, subscribe, subscribe, publish, publish, publish, publish, track, track, track],
    () => ({ type: "psubscribe", pattern: pick(PATTERNS), ...opening() }),
    () => ({ type: "unsubscribe", channel }),
    () => ({ type: "punsubscribe", pattern: pick(PATTERNS) }),
    () => ({ type: "untrack", channel, key: pick(["", "k"]) }),
    () =>
      pick([
        { type: "publish", channel, delete: true },
        { type: "publish", channel: "", data: 0 },
      ]),
    () => ({ type: "backend", channel, data: below(4) && serial }),
    () => ({ type: pick(["auth", "auth", "reconnect"]), grants: pick(GRANTS) }),
  ])()
}

async function run(side, who, { back, grants, ...command }, id) {
  if (command.type === "backend") return side.publish(command)
  if (command.type === "reconnect") {
    if (side.sessions[who]) {
      side.sessions[who].close()
      await side.awaitSessions(USERS.length - 1)
    }
    side.ears[who] = createEar(side.cursors, side.sessionNames)
    side.sessions[who] = await side.dial(side.ears[who].hear)
  }
  if (grants) command = { type: "auth", token: side.token(USERS[who], grants), client: `client ${who}` }
  if (back !== undefined)
    command.since = side.cursors.get(Math.max(...side.cursors.keys()) - back) ?? "garbled"
  side.sessions[who].run(JSON.parse(JSON.stringify({ ...command, id })))
}

test.concurrent.for(SEEDS)("seed %i brings the same events", async (seed, { expect, onTestFinished }) => {
  const dice = createDice(seed)
  const sides = [memorySide(), await realSide(expect)]
  const [memory, real] = sides
  onTestFinished(() => Promise.all(sides.map((side) => side.close())))
  const done = []

  async function step(who, command) {
    done.push(`${who} ${JSON.stringify(command)}`)
    const trace = done.slice(-30).join("\n")
    const heard = (side) => side.ears.map((ear) => ear.read(command.pattern ?? command.channel ?? "reply"))
    const answer = await run(memory, who, command, done.length)
    expect(await run(real, who, command, done.length), trace).toEqual(answer)
    // An event too many is found here or in the next step.
    await expect.poll(() => heard(real), { interval: 2, message: trace }).toEqual(heard(memory))
    for (const ear of sides.flatMap((side) => side.ears)) ear.events.length = 0
  }

  for (const who of USERS.keys()) await step(who, { type: "reconnect", grants: EVERYTHING })
  for (let serial = 1; serial <= STEPS; serial++)
    await step(dice.below(USERS.length), randomCommand(dice, serial))
  for (const who of USERS.keys()) await step(who, { type: "ping" })
})

test("random globs match and cover as the binary's do", async ({ expect, onTestFinished }) => {
  const { below, pick } = createDice(1)
  const text = (letters, longest) =>
    Array.from({ length: 1 + below(longest) }, () => pick([...letters])).join("")
  const some = (count, create) => [...new Set(Array.from({ length: count }, create))]
  const globs = some(900, () => text("aab***?[[]]^-\\é", 6))
  const names = some(300, () => text("aab-]^\\*é", 3))
  const gateway = await startWithRules([])
  onTestFinished(() => gateway.stop())
  const events = []
  const socket = await dial(gateway, (event) => events.push(event))

  /** Gives the events that the commands bring under these claims. */
  async function ask(claims, commands) {
    const auth = { type: "auth", token: gateway.token({ backend: true, ...claims }) }
    socket.run([auth, ...commands, { type: "punsubscribe", id: 0 }])
    await expect.poll(() => events.at(-1)?.id, { interval: 2 }).toBe(0)
    return events.splice(0)
  }
  const subscribes = globs.map((pattern, i) => ({ type: "psubscribe", pattern, id: i + 1 }))

  const publishes = names.map((channel) => ({ type: "publish", channel, data: 0 }))
  const messages = (await ask({ admin: true }, [...subscribes, ...publishes])).filter(
    ({ channel }) => channel,
  )
  const pairs = names.flatMap((name) =>
    globs.filter((glob) => matches(glob, name)).map((glob) => `${glob} ${name}`),
  )
  expect(pairs.length).toBeGreaterThan(1000)
  expect(pairs.sort()).toEqual(messages.map(({ pattern, channel }) => `${pattern} ${channel}`).sort())

  for (const grant of [...globs.slice(0, 15), ...globs.filter((glob) => glob.endsWith("*")).slice(0, 40)]) {
    const replies = (await ask({ subscribe: [grant] }, subscribes)).filter(
      ({ type, id }) => type === "ok" && id,
    )
    expect(
      globs.filter((glob) => covers(grant, glob)),
      grant,
    ).toEqual(replies.map(({ id }) => globs[id - 1]))
  }
})
