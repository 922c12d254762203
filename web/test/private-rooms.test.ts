import { startBackend } from "./backend"
import { test } from "./fixtures"

/** Alice has no grant to subscribe. She listens to "kept.1" and "room", and is present in "room". */
async function inRooms({ start, onTestFinished }, allowed, options = {}) {
  const backend = await startBackend(...allowed)
  onTestFinished(backend.stop)
  const { gateway, tab } = await start({ flags: backend.flags })
  const alice = await tab({ subscribe: [], publish: ["settle"] })
  await alice.run((options) => {
    open(options)
    for (const name of ["kept.1", "room"]) {
      client.subscribe(name, note(name), { onGap: () => note("gaps")(name), onError: note(`${name} errors`) })
    }
    client.presence("room", (people) => note("people")(people.map(({ user }) => user)), { state: 1 })
  }, options)
  await alice.settle()
  const recheck = () => gateway.api("POST", "/api/recheck", { sub: "alice" })
  return { backend, gateway, alice, recheck }
}

test("an invite starts a refused client by itself, and a kick is told once", async ({
  start,
  onTestFinished,
  expect,
}) => {
  const { backend, gateway, alice, recheck } = await inRooms({ start, onTestFinished }, [])
  backend.allowed.add("room")
  await recheck()
  await alice.poll("gaps").toEqual(["room"])
  await alice.last("people").toEqual(["alice"])
  await gateway.publish("room", "welcome")
  await alice.poll("room").toEqual(["welcome"])

  backend.allowed = new Set(["kept.1"])
  await recheck()
  await alice.poll("gaps").toEqual(["room", "kept.1"])
  await alice.settle()
  expect((await alice.seen("people")).at(-1)).toEqual([])
  expect(await alice.seen("kept.1 errors")).toEqual(["forbidden"])
  expect(await alice.seen("room errors")).toEqual(["forbidden", "forbidden"])
  expect(await alice.seen("errors")).toEqual(["forbidden", "forbidden"])
  expect(await alice.seen("sockets")).toHaveLength(1)
})

test("what ends for want of an answer comes back, with a replay or onGap", async ({
  start,
  onTestFinished,
  expect,
}) => {
  const { backend, gateway, alice, recheck } = await inRooms({ start, onTestFinished }, ["kept.1", "room"])
  await alice.last("people").toEqual(["alice"])
  backend.status = 500
  await recheck()
  expect(await gateway.publish("kept.1", "missed")).toEqual({ receivers: 0 })
  backend.status = 200
  await alice.poll("kept.1").toEqual(["missed"])
  await alice.poll("gaps").toEqual(["room"])
  await expect
    .poll(async () => (await gateway.api("GET", "/api/presence?channel=room")).items)
    .toHaveLength(1)
  await alice.last("people").toEqual(["alice"])
  for (const name of ["errors", "room errors", "kept.1 errors"]) expect(await alice.seen(name)).toEqual([])
})

test("a command that waits for the backend is not taken for a dead link", async ({
  start,
  onTestFinished,
  expect,
}) => {
  const { backend, alice } = await inRooms({ start, onTestFinished }, ["slow"], { pingInterval: 900 })
  backend.delay = 1700
  // Only the wait counts: an idle link has 300 ms for each ping, which a busy machine can miss.
  const dialedMeanwhile = await alice.run(async () => {
    while (!(await client.publish("settle", 0).catch(() => {})))
      await new Promise((next) => setTimeout(next, 20))
    const before = seen.sockets.length
    await new Promise((resolve) => client.watch("slow", resolve))
    return seen.sockets.length - before
  })
  expect(dialedMeanwhile).toBe(0)
})

test("a refusal that a recheck has overtaken is asked about again", async ({ start, expect }) => {
  const page = await (await start()).tab()
  await page.run(() => {
    let refused = false
    function passes({ type, id }) {
      if (type !== "subscribe" || refused) return true
      refused = true
      queueMicrotask(() =>
        inject([{ type: "recheck" }, { type: "error", id, code: "forbidden", message: "outdated" }]),
      )
      return false
    }
    window.tamper = { sent: (commands) => commands.filter(passes) }
    open()
    client.watch("room", note("fetches"))
  })
  await page.poll("fetches").toHaveLength(1)
  expect(await page.seen("errors")).toEqual([])
})

test("client.session is what exclude takes, for a guest too", async ({ start, expect }) => {
  const { gateway, link, tab } = await start({ config: 'grants: { anonymous: { subscribe: ["room"] } }' })
  for (const options of [{}, { token: null }]) {
    const page = await tab({ via: link })
    await page.run((options) => {
      open(options)
      client.onStatus(() => note("sessions")(client.session ?? "none"))
      client.subscribe("room", note("got"))
    }, options)
    await page.settle()
    link.cut()
    await page.poll("sessions").toEqual([expect.any(String), "none", expect.any(String)])
    await page.settle()
    const [old, , current] = await page.seen("sessions")
    await gateway.api("POST", "/api/publish", { channel: "room", data: "own", exclude: current })
    await gateway.api("POST", "/api/publish", { channel: "room", data: "other", exclude: old })
    await page.poll("got").toEqual(["other"])
  }
})
