import { test } from "./fixtures"
import { reactTab } from "./react-kit"

test("mount, unmount and mount during a slow token fetch leave one session", async ({ start, expect }) => {
  const { gateway, tab } = await start()
  const page = await reactTab(tab, expect)
  await page.run(() => {
    window.waiting = []
    window.token = () => new Promise((resolve) => note("asked")(waiting.push(resolve)))
    window.useView = () => [useStatus(), useChannel("room").map(({ data }) => data)]
    render({})
  })
  await page.poll("asked").toHaveLength(1)
  await page.run(() => render())
  await expect.poll(() => page.page.textContent("main")).toBe("")
  await page.run(() => render({}))
  await page.poll("asked").toHaveLength(2)
  await page.shows(["connecting", []])
  await page.run(async () => {
    for (const resolve of waiting) resolve(await mint())
  })
  await page.shows(["connected", []])
  await expect.poll(() => gateway.publish("room", "hi")).toEqual({ receivers: 1 })
  await page.shows(["connected", ["hi"]])
  expect(await page.seen("sockets")).toHaveLength(1)
  await page.run(() => render())
  await expect.poll(async () => (await gateway.api("GET", "/api/sessions")).items).toEqual([])
})

test("a flood makes at most one render a frame", async ({ start, expect }) => {
  const { gateway, tab } = await start()
  const page = await reactTab(tab, expect)
  await page.run(() => {
    window.useView = () => [
      useChannel("room.1", { limit: 2 }).map(({ data }) => data),
      [...usePattern("room.*")],
    ]
    render({})
  })
  await expect.poll(async () => (await gateway.api("GET", "/api/channels")).items).toHaveLength(2)
  await gateway.publish("room.1", 0)
  await page.shows([[0], [["room.1", 0]]])
  // Frames now come only when the test says so.
  await page.run(() => {
    window.frameCallbacks = []
    window.requestAnimationFrame = (callback) => frameCallbacks.push(callback)
    seen.commits = []
    open()
    client.subscribe("room.1", note("got"))
    return client.publish("settle", 0)
  })
  for (let data = 1; data <= 50; data++) await gateway.publish("room.1", data)
  await page.last("got").toBe(50)
  expect(await page.seen("commits")).toEqual([])
  expect(await page.run(() => frameCallbacks.length)).toBe(1)
  await page.run(() => frameCallbacks.pop()())
  await page.poll("commits").toHaveLength(1)
})

test("useLatest and useWatch follow their channel, and never show the old one's value", async ({
  start,
  expect,
}) => {
  const { gateway, tab } = await start()
  const page = await reactTab(tab, expect)
  await gateway.publish("metrics.a", "A")
  await gateway.publish("metrics.b", "B")
  await page.run(() => {
    window.useView = function useView({ name }) {
      useWatch(name && `orders.${name}`, () => note("fetches")(name))
      return [name, useLatest(name && `metrics.${name}`) ?? "none"]
    }
  })
  for (const [name, value] of [
    ["a", "A"],
    ["b", "B"],
    [null, "none"],
  ]) {
    await page.run((name) => render({ name }), name)
    await page.shows([name, value])
  }
  expect(await page.seen("commits")).not.toContain('["b","A"]')
  expect(await page.seen("fetches")).toEqual(["a", "b"])
  expect(await page.seen("sockets")).toHaveLength(1)
})

test("usePresence and useTyping show the other user", async ({ start, expect }) => {
  const { tab } = await start()
  const [alice, bob] = [await reactTab(tab, expect), await reactTab(tab, expect, { sub: "bob" })]
  for (const page of [alice, bob]) {
    await page.run(() => {
      window.useView = function useView({ mood }) {
        window.typing = useTyping("room")
        const people = usePresence("room", { state: { mood } })
        return [
          people.map(({ user, state }) => `${user} ${state.mood}`),
          typing.people.map(({ user }) => user),
        ]
      }
      render({ mood: "calm" })
    })
  }
  await bob.shows([["alice calm", "bob calm"], []])
  await alice.run(() => render({ mood: "busy" }))
  await bob.shows([["alice busy", "bob calm"], []])
  expect(await alice.sent("track")).toHaveLength(2)
  await alice.run(() => void setInterval(() => typing.keystroke(), 100))
  await bob.shows([["alice busy", "bob calm"], ["alice"]])
  await alice.run(() => render())
  await bob.shows([["bob calm"], []])
})

test("useStatus hydrates cleanly when a shared client has already connected", async ({ start, expect }) => {
  const page = await reactTab((await start()).tab, expect)
  await page.run(() => open())
  await page.settle()
  await page.run(() => {
    const root = Object.assign(document.createElement("aside"), { textContent: "connecting" })
    const app = React.createElement(SluiceProvider, { client }, React.createElement(useStatus))
    hydrateRoot(document.body.appendChild(root), app, { onRecoverableError: () => note("mismatches")() })
  })
  await expect.poll(() => page.page.textContent("aside")).toBe("connected")
  expect(await page.seen("mismatches")).toEqual([])
})

test("hooks inside a hidden Activity keep what they had, and admit what they missed", async ({
  start,
  expect,
}) => {
  const { gateway, tab } = await start()
  const page = await reactTab(tab, expect)
  const publish = (data, receivers) => expect.poll(() => gateway.publish("room", data)).toEqual({ receivers })
  await page.run(() => {
    window.useView = () => [
      useChannel("room", { onGap: () => note("gaps")("channel") }).map(({ data }) => data),
      [...usePattern("other.*", { onGap: () => note("gaps")("pattern") }).values()],
    ]
    render({})
  })
  await publish("a", 1)
  await gateway.publish("other.1", 1)
  await page.shows([["a"], [1]])
  expect(await page.seen("gaps")).toEqual([])
  await page.run(() => render({ mode: "hidden" }))
  await expect.poll(async () => (await gateway.api("GET", "/api/channels")).items).toEqual([])
  await publish("b", 0)
  await page.run(() => render({}))
  await page.poll("gaps").toEqual(["channel", "pattern"])
  await publish("c", 1)
  await gateway.publish("other.2", 2)
  await page.shows([
    ["a", "c"],
    [1, 2],
  ])
})

test("usePresence follows a view, and its array has the total", async ({ start, expect }) => {
  const { tab } = await start()
  const [alice, bob] = [await reactTab(tab, expect), await reactTab(tab, expect, { sub: "bob" })]
  for (const page of [alice, bob]) {
    await page.run(() => {
      window.useView = function useView({ limit, user }) {
        const people = usePresence("room", { state: 1, limit, users: user && [user] })
        return [people.map(({ user }) => user), people.total, Object.keys(people)]
      }
      render({ limit: 0 })
    })
  }
  await bob.shows([[], 2, []])
  await bob.run(() => render({ user: "alice" }))
  await bob.shows([["alice"], 2, ["0"]])
  const subscribes = await bob.sent("subscribe")
  await alice.run(() => render())
  await bob.shows([[], 1, []])
  expect(await bob.sent("subscribe")).toEqual(subscribes)
})
