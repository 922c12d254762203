import { test } from "./fixtures"

/** Runs in the page. Each person is noted as "user×sessions:state", with a star for oneself. */
function join([state, options]) {
  open(options)
  const describe = ({ user, self, sessions, state }) => `${self ? "*" : ""}${user}×${sessions}:${state}`
  window.room = client.presence("room", (people) => note("people")(people.map(describe).sort()), { state })
  window.typing = client.typing("room", (people) => note("typing")(people.map(({ user }) => user)))
}

async function aliceAndBob(start, expect) {
  const { gateway, link, tab } = await start()
  const [alice, bob] = [await tab({ via: link }), await tab({ sub: "bob" })]
  for (const page of [alice, bob]) await page.run(join, ["here"])
  await bob.last("people").toEqual(["*bob×1:here", "alice×1:here"])
  const type = async () => {
    const { length } = await bob.seen("typing")
    await alice.run(() => typing.keystroke())
    // It shows for a few seconds only, and may be over by the time that the test looks.
    await expect.poll(async () => (await bob.seen("typing")).slice(length)).toContainEqual(["alice"])
  }
  return { gateway, link, tab, alice, bob, type }
}

test("three tabs are one person, who leaves with the last", async ({ start, expect }) => {
  const { tab, alice, bob } = await aliceAndBob(start, expect)
  const others = [await tab(), await tab()]
  for (const page of others) await page.run(join, ["here"])
  await bob.last("people").toEqual(["*bob×1:here", "alice×3:here"])
  await alice.run(() => room.set("away"))
  await bob.last("people").toEqual(["*bob×1:here", "alice×3:away"])
  await alice.run(() => room.stop())
  await others[0].page.close()
  await bob.last("people").toEqual(["*bob×1:here", "alice×1:here"])
  await others[1].run(() => room.set(undefined))
  await others[1].last("people").toEqual(["bob×1:here"])
})

test("presence is restored after a restart, and after a grant comes back", async ({ start, expect }) => {
  const { gateway, alice, bob } = await aliceAndBob(start, expect)
  await gateway.stop()
  await bob.last("people").toEqual([])
  await alice.run(() => room.set("back"))
  await gateway.start()
  await bob.last("people").toEqual(["*bob×1:here", "alice×1:back"])
  for (const [publish, people] of [
    [[], ["*bob×1:here"]],
    [["*"], ["*bob×1:here", "alice×1:back"]],
  ]) {
    alice.claims.publish = publish
    await alice.run(() => client.refresh())
    await bob.last("people").toEqual(people)
  }
  // The list takes five seconds to empty, so with the back-off the outage may be long enough to be reported.
  expect((await alice.seen("errors")).filter((code) => code !== "offline")).toEqual(["forbidden"])
})

test("guests are told apart, and know themselves", async ({ start }) => {
  const { tab } = await start({ config: 'grants: { anonymous: { subscribe: ["room"], publish: ["room"] } }' })
  const [one, two] = [await tab(), await tab()]
  await one.run(join, ["one", { token: null }])
  await two.run(join, ["two", { token: null }])
  await one.last("people").toEqual(["*×1:one", "×1:two"])
  await two.last("people").toEqual(["*×1:two", "×1:one"])
})

test("an oversized state reaches onError", async ({ start }) => {
  const page = await (await start()).tab()
  await page.run(join, ["x".repeat(5000)])
  await page.poll("errors").toEqual(["too_large"])
})

test("typing throttles itself, lists only others, and clears on send and on silence", async ({
  start,
  expect,
}) => {
  const { alice, bob, type } = await aliceAndBob(start, expect)
  const commands = await alice.run(async () => {
    for (let key = 0; key < 50; key++) typing.keystroke()
    await client.publish("room", "hi")
    return seen.frames.at(-1).map(({ type }) => type)
  })
  expect(commands).toEqual(["track", "untrack", "publish"])
  await type()
  await bob.last("typing").toEqual([])
  await expect.poll(() => alice.sent("untrack")).toHaveLength(2)
  expect(await alice.seen("typing")).toEqual([[]])
})

test("typing clears when the link goes silent, and the user stays", async ({ start, expect }) => {
  const { link, bob, type } = await aliceAndBob(start, expect)
  await type()
  link.freeze()
  await bob.last("typing").toEqual([])
  await bob.last("people").toEqual(["*bob×1:here", "alice×1:here"])
})

test("typing clears when the tab is closed", async ({ start, expect }) => {
  const { alice, bob, type } = await aliceAndBob(start, expect)
  await type()
  await alice.page.close()
  await bob.last("typing").toEqual([])
})

test("a newcomer sees the states of live connections, and all of a long list at once", async ({
  start,
  expect,
}) => {
  const { gateway, link, tab } = await start()
  const [crowd, newcomer] = [await tab({ via: link }), await tab({ sub: "newcomer" })]
  const tokens = Array.from({ length: 20 }, (_, i) => gateway.token({ ...crowd.claims, sub: `user${i}` }))
  const entries = async () => (await gateway.api("GET", "/api/presence?channel=room")).items.length
  await crowd.run((tokens) => {
    const state = "old".padEnd(4000)
    // Over HTTP a client can end its old session on a new connection, and here those must linger.
    const { fetch } = window
    window.fetch = (url, request) =>
      request.body?.endsWith("close\n") ? Promise.reject() : fetch(url, request)
    // A name for each, since over HTTP/1.1 a browser has only six connections to one.
    window.rooms = tokens.map((token, i) =>
      connect(wsUrl.replace("127.0.0.1", `user${i}.localhost`), { token, pingInterval: 6000 }).presence(
        "room",
        () => {},
        { state },
      ),
    )
  }, tokens)
  await expect.poll(entries).toBe(20)
  link.freeze()
  link.thaw()
  await crowd.run(() => rooms.map((room) => room.set("new".padEnd(4000))).length)
  await crowd.run(() => dispatchEvent(new Event("online"))) // They ping at once.
  await expect.poll(entries).toBe(40)
  await newcomer.run(() => {
    open()
    client.presence("room", (people) => note("lists")(people.map(({ state }) => state.trim())))
  })
  await newcomer.poll("lists").toEqual([Array(20).fill("new")])
})
