import { test } from "./fixtures"

test("a token is renewed before expiry, whatever the local clock says", async ({ start, expect }) => {
  const page = await (await start()).tab({ ttl: 16 })
  await page.run(() => {
    const now = Date.now
    Date.now = () => now() + 1e10
    open()
  })
  await expect.poll(() => page.sent("auth")).toHaveLength(2)
  await page.settle()
  expect(await page.seen("asked")).toEqual([false, false])
  expect(await page.seen("statuses")).toEqual(["connected"])
})

test("a cached token causes no loop, and is forced out at expiry", async ({ start, expect }) => {
  const page = await (await start()).tab({ ttl: 4 })
  await page.run(() => {
    let cached = null
    open({
      token({ force }) {
        note("asked")(force)
        if (force || !cached) cached = mint()
        return cached
      },
    })
    client.subscribe("room", note("got"), { onGap: note("gaps") })
  })
  await page.poll("gaps").toEqual([true])
  const forcedAt = (await page.seen("asked")).indexOf(true)
  expect(forcedAt).toBeGreaterThan(0)
  expect(forcedAt).toBeLessThan(6)
})

test("a year-long token is asked for once, and again on waking when due", async ({ start, expect }) => {
  const page = await (await start()).tab({ ttl: 365 * 86_400 })
  await page.run(() => open())
  await page.settle()
  await page.run(() => setHidden(false))
  await page.settle()
  expect(await page.seen("asked")).toEqual([false])
  await page.run(() => {
    const now = Date.now
    Date.now = () => now() + 2 * 86_400_000
    setHidden(false)
  })
  await expect.poll(() => page.sent("auth")).toHaveLength(2)
})

test("a failing callback and a refused token lose no subscription", async ({ start, expect }) => {
  const { gateway, tab } = await start()
  const page = await tab()
  await page.run(() => {
    const answers = [() => Promise.reject(new Error("down")), () => "garbage"]
    open({
      token({ force }) {
        note("asked")(force)
        return (answers.shift() ?? mint)()
      },
    })
    client.subscribe("room", note("got"))
  })
  await page.settle()
  expect(await page.seen("asked")).toEqual([false, false, true])
  expect(await page.seen("errors")).toEqual(["callback", "unauthorized"])
  await gateway.publish("room", 1)
  await page.poll("got").toEqual([1])
})

test("a callback that never answers is asked again", async ({ start, expect }) => {
  const page = await (await start()).tab({ before: (page) => page.clock.install() })
  await page.run(() => {
    const answers = [() => new Promise(() => {})]
    open({ token: () => (answers.shift() ?? mint)() })
  })
  await page.page.clock.fastForward(30_000)
  await page.last("statuses").toBe("connected")
  expect(await page.seen("errors")).toEqual(["callback"])
})

test("a user gains a room, loses it, and gains it again", async ({ start, expect }) => {
  const { gateway, tab } = await start()
  const page = await tab({ subscribe: [] })
  const grant = async (subscribe, data) => {
    page.claims.subscribe = subscribe
    await page.run(() => client.refresh())
    await page.settle()
    await gateway.publish("room", data)
    await page.settle()
  }
  await page.run(() => {
    open()
    client.subscribe("room", note("got"), { onError: note("refused"), onGap: note("gaps") })
  })
  await page.poll("refused").toEqual(["forbidden"])
  await grant(["room"], "first")
  await grant([], "secret")
  await grant(["room"], "second")
  expect(await page.seen("got")).toEqual(["first", "second"])
  expect(await page.seen("refused")).toEqual(["forbidden", "forbidden"])
  expect(await page.seen("gaps")).toHaveLength(2)
  expect(await page.seen("asked")).toEqual([false, true, true, true])
  expect(await page.seen("sockets")).toHaveLength(1)
})

test("a guest sends no token, signs in, and signs out", async ({ start, expect }) => {
  const page = await (await start({ config: 'grants: { anonymous: { subscribe: ["status"] } }' })).tab()
  await page.run(() => open({ token: () => (window.signedIn ? mint() : null) }))
  await page.settle()
  expect(await page.sent("auth")).toEqual([])
  const switchTo = (signedIn) =>
    page.run((signedIn) => {
      window.signedIn = signedIn
      return client.refresh().then(() => client.user)
    }, signedIn)
  expect(await switchTo(true)).toBe("alice")
  expect(await switchTo(false)).toBeUndefined()
  expect(await page.run(() => client.publish("room", 1).catch((error) => error.code))).toBe("forbidden")
})

test("nothing survives close, not even a token that arrives later", async ({ start, expect }) => {
  const { gateway, tab } = await start()
  const page = await tab()
  await page.run(() => {
    open()
    client.subscribe("room", () => {
      note("got")()
      window.token = () => new Promise((resolve) => (window.release = resolve))
      client.refresh().catch(note("rejected"))
      client.close()
    })
  })
  await page.settle()
  await gateway.api("POST", "/api/publish", Array(3).fill({ channel: "room", data: 0 }))
  await page.poll("rejected").toEqual(["offline"])
  await page.run(async () => {
    release(await mint())
    client.subscribe("other", note("got"))
    dispatchEvent(new Event("online"))
  })
  await expect.poll(async () => (await gateway.api("GET", "/api/sessions")).items).toEqual([])
  expect(await page.run(() => [client.status, client.user, seen.sockets.length, seen.got.length])).toEqual([
    "closed",
    undefined,
    1,
    1,
  ])
})

test("a token without a sub is renewed on the same socket", async ({ start, expect }) => {
  const page = await (await start()).tab({ sub: "", admin: true })
  await page.run(() => open())
  await page.settle()
  await page.run(() => client.refresh())
  expect(await page.seen("statuses")).toEqual(["connected"])
})

test("signing out while the first auth is on its way leaves none of its rights", async ({
  start,
  expect,
}) => {
  const page = await (await start()).tab()
  const outcome = await page.run(async () => {
    const answers = [await mint()]
    open({ token: () => answers.shift() })
    while (seen.dialed.length === 0) await null
    await client.refresh()
    return client.publish("room", 1).catch(({ code }) => code)
  })
  expect(outcome).toBe("unauthorized")
})

test("nothing of one user carries over to another", async ({ start, expect }) => {
  const { gateway, link, tab } = await start()
  const page = await tab({ via: link, sub: "ann" })
  await page.run(() => {
    open()
    client.presence("room", () => {}, { state: "Ann's" })
  })
  await page.settle()
  page.claims.sub = "bob"
  link.cut()
  await page.poll("errors").toEqual(["unauthorized"])
  expect(await page.seen("statuses")).toEqual(["connected", "reconnecting", "closed"])
  expect(await page.sent("track")).toHaveLength(1)
  await expect.poll(async () => (await gateway.api("GET", "/api/presence?channel=room")).items).toEqual([])
})

test("a guest is not listed with the state of the user who signed out", async ({ start, expect }) => {
  const config = 'grants: { anonymous: { subscribe: ["room"], publish: ["room"] } }'
  const page = await (await start({ config })).tab()
  await page.run(() => {
    open({ token: () => (window.signedOut ? null : mint()) })
    const show = (people) => note("people")(people.map(({ user, state }) => `${user}:${state}`))
    window.room = client.presence("room", show, { state: "Alice" })
  })
  await page.last("people").toEqual(["alice:Alice"])
  await page.run(() => {
    window.signedOut = true
    return client.refresh()
  })
  await page.settle()
  expect(await page.sent("track")).toHaveLength(1)
  await page.run(() => room.set("guest"))
  await page.last("people").toEqual([":guest"])
})
