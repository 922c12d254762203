import { test } from "./fixtures"
import { startRedis } from "./harness"

test("clients on two nodes ride out a restart of Redis", async ({ start, expect, onTestFinished }) => {
  const redis = await startRedis()
  onTestFinished(redis.stop)
  const { flags } = redis
  const [near, far] = [await start({ flags }), await start({ flags })]
  const [alice, bob] = [await near.tab(), await far.tab({ sub: "bob" })]
  const send = (data) => bob.run((data) => client.publish("kept.1", data).catch(({ code }) => code), data)
  for (const page of [alice, bob]) {
    await page.run(() => {
      open()
      client.subscribe("kept.1", note("got"), { onGap: note("gaps") })
      client.psubscribe("metrics.*", note("values"), { latest: true })
      client.watch("orders.1", note("fetches"))
      client.presence("room", (people) => note("people")(people.map(({ user }) => user)), { state: {} })
    })
    await page.settle()
  }
  await send(1)
  await alice.poll("got").toEqual([1])
  await alice.last("people").toEqual(["alice", "bob"])

  await redis.stop()
  expect(await send(2)).toBe("unavailable")
  await alice.run(() => void client.subscribe("late", note("late"), { onGap: note("lateGaps") }))
  await alice.settle()
  await redis.start()

  for (const page of [alice, bob]) await page.last("gaps").toBe(true)
  await alice.last("lateGaps").toBe(true)
  await expect.poll(async () => (await alice.seen("fetches")).length).toBeGreaterThan(1)
  await send(3)
  for (const channel of ["metrics.cpu", "late"]) await far.gateway.publish(channel, 4)
  await alice.poll("got").toEqual([1, 3])
  await alice.poll("values").toEqual([4])
  await alice.poll("late").toEqual([4])
  for (const page of [alice, bob]) await page.last("people").toEqual(["alice", "bob"])
  expect(await alice.seen("statuses")).toEqual(["connected"])
  expect(await alice.seen("errors")).toEqual([])
})

test("a plain PUBLISH while the link is down is not lost in silence", async ({
  start,
  expect,
  onTestFinished,
}) => {
  const redis = await startRedis()
  onTestFinished(redis.stop)
  const { link, tab } = await start({ flags: redis.flags })
  const page = await tab({ via: link })
  await page.run(() => {
    open()
    client.subscribe("kept.1", note("news"), { onGap: note("news") })
  })
  await page.settle()
  link.freeze()
  await redis.cli("PUBLISH", "test:kept.1", "1")
  link.thaw()
  link.cut()
  await page.poll("news").toHaveLength(1)
  expect([1, true]).toContain((await page.seen("news"))[0])
})
