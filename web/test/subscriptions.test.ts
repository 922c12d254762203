import { test } from "./fixtures"

test("listeners share a subscription, and one that throws stops no other", async ({ start, expect }) => {
  const { gateway, tab } = await start()
  const page = await tab()
  const channel = "<img src=x onerror=alert(1)>"
  await page.run((channel) => {
    open()
    window.stops = [client.subscribe(channel, () => JSON.parse("{")), client.subscribe(channel, note("got"))]
  }, channel)
  await page.settle()
  expect(await gateway.publish(channel, 1)).toEqual({ receivers: 1 })
  await page.poll("got").toEqual([1])
  expect(await page.seen("errors")).toEqual(["callback"])
  for (const [index, receivers] of [
    [0, 1],
    [0, 1],
    [1, 0],
  ]) {
    await page.run((index) => stops[index](), index)
    await page.settle()
    expect(await gateway.publish(channel, 2)).toEqual({ receivers })
  }
  expect(await page.sent("subscribe")).toHaveLength(1)
})

test("a kept channel catches up without a gap, unless too much was missed", async ({ start, expect }) => {
  const { gateway, link, tab } = await start()
  const page = await tab({ via: link })
  const miss = async (values) => {
    await page.settle()
    link.freeze()
    const messages = values.map((data) => ({ channel: "kept.1", data }))
    await gateway.api("POST", "/api/publish", messages)
    link.thaw()
    link.cut()
  }
  await page.run(() => {
    open()
    client.subscribe("kept.1", note("got"), { onGap: note("gaps") })
  })
  await miss([1, 2])
  await page.poll("got").toEqual([1, 2])
  await miss([3])
  await page.poll("got").toEqual([1, 2, 3])
  expect(await page.seen("gaps")).toEqual([])
  await miss(Array(101).fill(0))
  await page.poll("gaps").toEqual([true])
  await gateway.publish("kept.1", 4)
  await page.poll("got").toEqual([1, 2, 3, 4])
})

test("a gap event reaches the subscription that it names, or all", async ({ start }) => {
  const page = await (await start()).tab()
  await page.run(() => {
    window.tamper = {}
    open()
    for (const call of ["subscribe", "psubscribe"])
      client[call]("a", () => {}, { onGap: () => note("gaps")(call) })
  })
  await page.settle()
  await page.run(() =>
    inject([{ type: "gap", pattern: "a" }, { type: "gap", channel: "a" }, { type: "gap" }]),
  )
  await page.poll("gaps").toEqual(["psubscribe", "subscribe", "subscribe", "psubscribe"])
})

test("the wire carries the least lossy options", async ({ start, expect }) => {
  const page = await (await start()).tab()
  await page.run(() => open())
  await page.settle()
  await page.run(() => {
    const options = [{ interval: 500 }, { interval: 99.5 }, { interval: 900 }, { latest: true }, {}]
    const stops = options.map((each) => client.psubscribe("metrics.*", () => {}, each))
    for (const stop of stops.slice(1).reverse()) stop()
  })
  await page.settle()
  const intervals = (await page.sent("psubscribe")).map(({ latest, interval }) => latest && interval)
  expect(intervals).toEqual([500, 100, 0, undefined, 0, 100, 500])
  expect(await page.seen("errors")).toEqual([])
  await expect(page.run(() => client.subscribe("a", () => {}, { interval: -1 }))).rejects.toThrow(
    "interval is -1",
  )
})

test("latest opens with current values, for a latecomer too, and pauses while hidden", async ({
  start,
  expect,
}) => {
  const { gateway, tab } = await start()
  const page = await tab()
  await gateway.publish("metrics.cpu", 1)
  await page.run(() => {
    open()
    client.psubscribe("metrics.*", note("first"), { latest: true })
    client.subscribe("room", note("plain"))
  })
  await page.poll("first").toEqual([1])
  await page.run(() => void client.psubscribe("metrics.*", note("late"), { latest: true }))
  await page.poll("late").toEqual([1])
  await page.run(() => setHidden(true))
  await page.settle()
  for (const value of [2, 3]) expect(await gateway.publish("metrics.cpu", value)).toEqual({ receivers: 0 })
  await gateway.publish("room", "still")
  await page.poll("plain").toEqual(["still"])
  await page.run(() => setHidden(false))
  await page.poll("first").toEqual([1, 3])
})

test("watch has one fetch running and one waiting, and retries a failed one", async ({ start, expect }) => {
  const { gateway, link, tab } = await start()
  const page = await tab({ via: link })
  await page.run(() => {
    open()
    client.watch("kept.1", () => {
      note("fetches")()
      return new Promise((resolve, reject) => Object.assign(window, { finish: resolve, fail: reject }))
    })
  })
  await page.poll("fetches").toHaveLength(1)
  for (const data of [1, 2, 3]) await gateway.publish("kept.1", data)
  await page.settle()
  for (const count of [1, 2, 2]) {
    expect(await page.seen("fetches")).toHaveLength(count)
    await page.run(() => finish())
  }
  link.cut()
  await page.poll("fetches").toHaveLength(3)
  await page.run(() => fail(new Error("storage is down")))
  await page.poll("fetches").toHaveLength(4)
  expect(await page.seen("errors")).toEqual(["callback"])
})

test("a missing name is refused, and ends no other subscription", async ({ start, expect }) => {
  const { gateway, tab } = await start()
  const page = await tab()
  await page.run(() => {
    open()
    client.subscribe("room", () => {})
  })
  await page.settle()
  const failure = await page.run(() => client.subscribe(undefined, () => {})()).catch(String)
  await page.settle()
  expect(await gateway.publish("room", 1)).toEqual({ receivers: 1 })
  expect(failure).toContain("the channel is undefined")
})

test("subscriptions that overfill a small max-message-size still start", async ({ start, expect }) => {
  const { gateway, tab } = await start({ flags: ["--max-message-size", "2kb"] })
  const page = await tab()
  await page.run(() => {
    open()
    for (let room = 1; room <= 100; room++) client.subscribe(`room.${room}`, () => {})
  })
  await expect.poll(() => gateway.publish("room.100", 1)).toEqual({ receivers: 1 })
  expect(await page.seen("errors")).toEqual([])
})

test("a message without an echo does not come back in a replay", async ({ start, expect }) => {
  const { gateway, link, tab } = await start()
  const [page, otherTab] = [await tab({ via: link }), await tab({ via: link })]
  for (const each of [page, otherTab]) {
    await each.run(() => {
      open()
      client.subscribe("kept.1", note("got"))
    })
    await each.settle()
  }
  await page.run(() => client.publish("kept.1", "own", { echo: false }))
  link.cut()
  await gateway.publish("kept.1", "other")
  await page.last("got").toBe("other")
  await otherTab.poll("got").toEqual(["own", "other"])
  expect(await page.seen("got")).toEqual(["other"])
})

test("a latest listener that joins in a hidden tab gets onGap once it is shown", async ({ start }) => {
  const page = await (await start()).tab()
  await page.run(() => open())
  await page.settle()
  await page.run(() => {
    setHidden(true)
    client.subscribe("room", () => {}, { latest: true, onGap: note("gaps") })
    setHidden(false)
  })
  await page.poll("gaps").toEqual([true])
})
