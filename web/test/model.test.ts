// The real client against real gateways, through random faults. One rule must hold: every listener gets each
// message once and in order, or onGap after the hole, and once the faults stop it is live again.
// One with `history` or `since` gets its opening too, and in the end shows nothing that was deleted.
// With every third seed the backend decides the channels, and kicks the user or fails to answer.
//
// A seed fixes the steps, though not their timing. MODEL_SEEDS=1-1000 runs other seeds.
import { setTimeout as sleep } from "node:timers/promises"
import { describe, test } from "vitest"
import { startBackend } from "./backend"
import { createDice } from "./dice"
import { FALLBACK } from "./harness"
import { createLedger, KEPT, NO_ECHO } from "./model-ledger"
import { openPage, startDeployment } from "./model-world"

const STEPS = 40
const CHANNELS = ["kept.1", "kept.2", "metrics.1", "metrics.2", "room"]
const PATTERNS = ["kept.*", "metrics.*", "*"]
const VIEWS = [{}, { limit: 0 }, { limit: 1 }, { users: ["alice"] }, { users: ["bob"] }]

async function runModel(seed, { expect, onTestFinished }) {
  const [dice, traffic] = [createDice(seed), createDice(seed + 1e6)]
  const clustered = seed % 2 === 0
  const backend = seed % 3 === 0 ? await startBackend(...CHANNELS, NO_ECHO) : undefined
  const world = await startDeployment(clustered, KEPT, backend?.flags ?? [])
  const grants = backend ? { publish: ["settle", NO_ECHO] } : { subscribe: ["*"], publish: ["*"] }
  const { client, errors, setHidden, dispatch } = openPage(world, grants)
  const ledger = createLedger(CHANNELS)
  const listeners = []
  const lists = new Set()
  let publishing = true
  onTestFinished(async () => {
    publishing = false
    client.close()
    await world.stop()
    backend?.stop()
  })

  function publish(channel) {
    const padding = "x".repeat(traffic.pick([0, 0, 0, 0, 0, 0, 0, 0, 3000, 3000, 20_000, 100_000]))
    const plain = seed % 4 === 0 && traffic.below(8) === 0
    const send = plain ? world.publishToRedis : world.publish
    return ledger.publish(channel, { plain }, (number) => send(channel, { number, padding }))
  }

  const remove = (channel) =>
    ledger.publish(channel, { deleted: true }, (number) => world.remove(channel, `${number}`))

  function listen() {
    const pattern = dice.below(3) === 0 && !backend
    const name = dice.pick(pattern ? PATTERNS : [...CHANNELS, NO_ECHO])
    const pace = dice.pick([{}, {}, {}, { latest: true }, { interval: 20 }])
    const options = { ...pace, history: dice.pick([undefined, undefined, 1, 5, 50]) }
    const back = dice.pick([0, 0, 0, 1, 3, 100])
    const start = back > 0 && Object.keys(pace).length === 0 ? ledger.heardBefore(name, back) : undefined
    const listener = ledger.addListener(name, options, start)
    const stop = client[pattern ? "psubscribe" : "subscribe"](name, listener.onMessage, {
      ...options,
      since: start?.cursor,
      onGap: listener.onGap,
      onSynced: options.history || Object.keys(pace).length > 0 || start ? listener.onSynced : undefined,
    })
    // Replies keep their order, so after this one the subscription is live, or will call onGap.
    client.publish("settle", 0).then(listener.onStarted, () => {})
    listeners.push(() => {
      stop()
      listener.onStopped()
    })
  }

  function lookOn() {
    const view = dice.pick(VIEWS)
    const list = { wanted: view.limit === 0 || view.users?.[0] === "bob" ? " of 1" : "alice of 1", shown: "" }
    const show = (people, { total }) => (list.shown = `${people.map(({ user }) => user)} of ${total}`)
    const { stop } = client.presence(dice.pick(CHANNELS), show, { ...view, state: 1 })
    lists.add(list)
    listeners.push(() => lists.delete(list) && stop())
  }

  async function kickAndInvite() {
    const channel = dice.pick(CHANNELS)
    backend.allowed.delete(channel)
    await world.recheck()
    await sleep(dice.pick([0, 50]))
    backend.allowed.add(channel)
    await world.recheck()
  }

  async function failToAnswer() {
    backend.status = 500
    await world.recheck()
    backend.status = 200
  }

  const withLoss = (fault) => () => ledger.withKeptLost(fault)
  const faults = {
    cut: world.link.cut,
    silence() {
      world.link.freeze()
      world.link.thaw()
    },
    slow: () => world.link.throttle(dice.pick([100_000, 1_000_000])),
    fast: () => world.link.throttle(Infinity),
    hide: () => setHidden(true),
    show: () => setHidden(false),
    async freeze() {
      dispatch("freeze")
      await sleep(dice.below(50))
      dispatch("resume")
    },
    restart: withLoss(() => dice.pick(world.nodes).restart(dice.pick(["SIGKILL", "SIGTERM"]))),
    ...(clustered && { restartRedis: withLoss(world.restartRedis), dropRedisLinks: world.dropRedisLinks }),
    ...(backend && { kickAndInvite, failToAnswer }),
  }
  const habits = {
    listen,
    unlisten: () => listeners.splice(dice.below(listeners.length), 1)[0]?.(),
    lookOn,
    speak: () => void client.publish(NO_ECHO, 0, { echo: false }).catch(() => {}),
    renew: () => void client.refresh().catch(() => {}),
  }
  const steps = { ...faults, ...habits }
  const likelyHabits = [...Object.keys(habits), "listen", "listen", "unlisten"]

  for (let i = 0; i < 4; i++) listen()
  const published = (async () => {
    for (; publishing; await sleep(traffic.below(10))) {
      await (traffic.below(15) === 0 ? remove : publish)(traffic.pick(CHANNELS))
    }
  })()
  const taken = []
  for (let step = 0; step < STEPS; step++) {
    taken.push(dice.pick(dice.below(3) === 0 ? Object.keys(faults) : likelyHabits))
    await steps[taken.at(-1)]()
    await sleep(dice.pick([0, 0, 2, 20, 100]))
  }

  publishing = false
  await published
  faults.fast()
  faults.show()
  const story = `after ${taken.join(", ")}`
  await expect.poll(ledger.violations, { message: story }).toEqual([])
  const deaf = async () => {
    const silent = ledger.channelsNotHeard()
    for (const channel of silent) await publish(channel)
    return silent
  }
  ledger.expectNews()
  await expect.poll(deaf, { message: story, interval: 100 }).toEqual([])
  await expect.poll(ledger.violations, { message: story }).toEqual([])
  const wrongLists = () => [...lists].filter(({ shown, wanted }) => shown !== wanted)
  await expect.poll(wrongLists, { message: story }).toEqual([])
  if (FALLBACK) expect(client.transport).toBe("http")
  const expected = backend ? ["offline", "forbidden"] : ["offline"]
  expect(errors.filter(({ code }) => !expected.includes(code))).toEqual([])
}

const [first, last = first] = (process.env.MODEL_SEEDS ?? "1-12").split("-").map(Number)
const seeds = Array.from({ length: last - first + 1 }, (_, index) => first + index)

describe.concurrent("no loss in silence", () => {
  test.for(seeds)("seed %i", runModel)
})
