import { test } from "./fixtures"

/** Runs in the page. `follow(name, options)` notes each list under the name, as "ann,bob of 3". */
function prepare() {
  open()
  window.follow = (name, options) =>
    client.presence(
      "room",
      (people, { total }) => note(name)(`${people.map(({ user }) => user)} of ${total}`),
      options,
    )
}

/** Ann, Bob and Cy are in the room, and Zoe looks on over a link that can fail. */
async function crowdedRoom(start) {
  const { gateway, link, tab } = await start()
  const [crowd, zoe] = [await tab(), await tab({ sub: "zoe", via: link })]
  const tokens = ["ann", "bob", "cy"].map((sub) => gateway.token({ ...crowd.claims, sub }))
  await crowd.run(async (tokens) => {
    window.clients = tokens.map((token) => connect(wsUrl, { token }))
    for (const client of clients) {
      client.presence("room", () => {}, { state: 1, limit: 0 })
      await client.publish("settle", 0)
    }
  }, tokens)
  await zoe.run(prepare)
  return { gateway, link, crowd, zoe }
}

test("listeners share the narrowest view that serves them all, and each gets its own part", async ({
  start,
  expect,
}) => {
  const { crowd, zoe } = await crowdedRoom(start)
  const asked = async () => (await zoe.sent("subscribe")).at(-1).presence
  async function add(name, options, list, view) {
    await zoe.run(
      ([name, options]) => void Object.assign(window, { [name]: follow(name, options) }),
      [name, options],
    )
    await zoe.poll(name).toEqual([list])
    expect(await asked()).toEqual(view)
  }
  await add("count", { limit: 0 }, " of 3", { limit: 0 })
  await add("cy", { users: ["cy", "absent"] }, "cy of 3", { users: ["absent", "cy"] })
  await add("bob", { users: ["bob"] }, "bob of 3", { users: ["absent", "bob", "cy"] })
  await add("two", { limit: 2 }, "ann,bob of 3", true)
  await zoe.run(() => [cy.stop(), bob.stop()])
  await add("one", { limit: 1 }, "ann of 3", { limit: 2 })
  await crowd.run(() => clients[0].close())
  await zoe.last("two").toBe("bob,cy of 2")
  await zoe.poll("one").toEqual(["ann of 3", "bob of 2"])
  await zoe.poll("count").toEqual([" of 3", " of 2"])
})

test("typing works beside a limited list", async ({ start, expect }) => {
  const { crowd, zoe } = await crowdedRoom(start)
  await zoe.run(() => void follow("one", { limit: 1 }))
  await zoe.poll("one").toEqual(["ann of 3"])
  await zoe.run(() => void client.typing("room", (people) => note("typing")(people.map(({ user }) => user))))
  await crowd.run(() => clients[2].typing("room", () => {}).keystroke())
  await zoe.last("typing").toEqual(["cy"])
  expect(await zoe.seen("one")).toEqual(["ann of 3"])
})

test("a bad limit throws, and a long list of users is served", async ({ start, expect }) => {
  const { zoe } = await crowdedRoom(start)
  for (const limit of [-1, 1.5, "5"]) {
    await expect(zoe.run((limit) => follow("bad", { limit }), limit)).rejects.toThrow("whole number")
  }
  await zoe.run(() => void follow("huge", { limit: Number.MAX_SAFE_INTEGER }))
  await zoe.poll("huge").toEqual(["ann,bob,cy of 3"])
  await zoe.run(() => void follow("many", { users: [...Array(1000).keys(), "bob"] }))
  await zoe.poll("many").toEqual(["bob of 3"])
})

test("a list outlasts a short reconnect, and empties in a long outage and on a close", async ({
  start,
  expect,
}) => {
  const { gateway, link, zoe } = await crowdedRoom(start)
  await zoe.run(() => void follow("own", { users: ["zoe"], state: 1 }))
  await zoe.last("own").toBe("zoe of 4")
  const before = await zoe.seen("own")
  link.cut()
  await zoe.poll("statuses").toHaveLength(3)
  await zoe.settle()
  await zoe.run(() => void follow("all"))
  await zoe.last("all").toBe("ann,bob,cy,zoe of 4")
  expect(await zoe.seen("own")).toEqual(before)

  await gateway.stop()
  await zoe.last("own").toBe(" of 0")
  await gateway.start()
  await zoe.run(() => dispatchEvent(new Event("online")))
  await zoe.last("own").toMatch(/^zoe of/)
  expect(await zoe.run(() => [client.close(), seen.own.at(-1)][1])).toBe(" of 0")
})
