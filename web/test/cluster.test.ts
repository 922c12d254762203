import { spawn } from "node:child_process"
import { once } from "node:events"
import { test } from "./fixtures"
import { freePort } from "./harness"

/** Starts a Redis that saves nothing, and gives the function that crashes it. */
async function startRedis(port) {
  const child = spawn("redis-server", ["--bind", "127.0.0.1", "--port", port, "--save", ""])
  const exited = once(child, "exit")
  await new Promise((resolve, reject) => {
    child.stdout.on("data", (text) => String(text).includes("Ready to accept") && resolve())
    exited.then(() => reject(new Error("Redis did not start")), reject)
  })
  return () => {
    child.kill("SIGKILL")
    return exited
  }
}

test("clients on two nodes ride out a restart of Redis", async ({ start, expect, onTestFinished }) => {
  const port = await freePort()
  let stopRedis = await startRedis(port)
  onTestFinished(() => stopRedis())
  const flags = ["--redis-url", `redis://127.0.0.1:${port}`, "--redis-prefix", "test:"]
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

  await stopRedis()
  expect(await send(2)).toBe("unavailable")
  await alice.run(() => void client.subscribe("late", note("late"), { onGap: note("lateGaps") }))
  await alice.settle()
  stopRedis = await startRedis(port)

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
