// Pages and processes that stand still, and gateways that cannot be reached.
import { execFile } from "node:child_process"
import { setTimeout as sleep } from "node:timers/promises"
import { promisify } from "node:util"
import { test } from "./fixtures"
import { reservePort } from "./ports"

async function aliceAndBob(start) {
  const { gateway, tab } = await start()
  const [alice, bob] = [await tab(), await tab({ sub: "bob" })]
  for (const page of [alice, bob]) {
    const token = gateway.token(page.claims)
    await page.run((token) => {
      open({ token })
      client.subscribe("kept.1", note("got"), { onGap: note("gaps") })
      client.presence("room", (people) => note("people")(people.map(({ user }) => user)), { state: {} })
    }, token)
  }
  await bob.last("people").toEqual(["alice", "bob"])
  return { gateway, alice, bob }
}

test("a page in the back-forward cache leaves its rooms, and catches up when it returns", async ({
  start,
}) => {
  const { gateway, alice, bob } = await aliceAndBob(start)
  await alice.run(() => {
    window.restored = new Promise((resolve) => addEventListener("pageshow", resolve))
    restored.then(({ persisted }) =>
      client.subscribe("kept.1", () => client.publish("report", { persisted, seen })),
    )
  })
  await bob.run(
    () => void client.subscribe("report", ({ data }) => note("report")([data.persisted, data.seen.got])),
  )
  await alice.page.goto(`${gateway.url}/healthz`)
  await bob.last("people").toEqual(["bob"])
  await gateway.publish("kept.1", "meanwhile")
  // Playwright loses track of a restored page, so it reports through the gateway.
  await alice.run(() => history.back())
  await bob.last("people").toEqual(["alice", "bob"])
  await bob.last("report").toEqual([true, ["meanwhile"]])
})

test("a frozen page leaves its rooms until it resumes", async ({ start, expect }) => {
  const { alice, bob } = await aliceAndBob(start)
  await alice.run(() => document.dispatchEvent(new Event("freeze")))
  await bob.last("people").toEqual(["bob"])
  await alice.run(() => document.dispatchEvent(new Event("resume")))
  await bob.last("people").toEqual(["alice", "bob"])
  expect(await alice.seen("gaps")).toEqual([])
})

test("a gateway that stood still keeps its quiet clients", async ({ start, expect }) => {
  const { gateway, tab } = await start({ flags: ["--heartbeat", "1s"] })
  const page = await tab()
  await page.run(() => open())
  await page.settle()
  gateway.signal("SIGSTOP")
  await sleep(2500)
  gateway.signal("SIGCONT")
  await sleep(2500)
  await page.settle()
  expect(await page.seen("statuses")).toEqual(["connected"])
})

test("an origin that is not allowed is told of once, and named in the log", async ({ start, expect }) => {
  const { gateway, tab } = await start()
  const page = await tab()
  await page.page.goto(page.page.url().replace("127.0.0.1", "localhost"))
  const source = await (await fetch(`${gateway.url}/sluice.js`)).text()
  const message = await page.run(
    async ([source, url]) => {
      const file = URL.createObjectURL(new Blob([source], { type: "text/javascript" }))
      const { connect } = await new Function("file", "return import(file)")(file) // out of reach of Vitest's rewriting
      return new Promise((resolve) =>
        connect(url, { onError: ({ code, message }) => resolve(`${code}: ${message}`) }),
      )
    },
    [source, gateway.wsUrl],
  )
  expect(message).toMatch(/^offline: .*allowed-origins/)
  expect(gateway.log()).toMatch(/origin .*localhost.* is not among allowed-origins/)
})

test("in Node, a failed dial is followed by the usual back-off", async ({ expect }) => {
  const source = `
    import { connect } from "${import.meta.dirname}/../dist/sluice.js"
    Math.random = () => 0.001
    const start = setTimeout
    globalThis.setTimeout = (callback, delay) => delay < 10_000 && start(callback, delay)
    let tries = 0
    const client = connect("ws://127.0.0.1:${await reservePort()}/ws", { token: () => void (++tries === 5 && client.close()) })
    process.on("exit", () => console.log(tries))`
  const flags = ["--experimental-websocket", "--input-type=module", "-e", source]
  const { stdout } = await promisify(execFile)(process.execPath, flags)
  expect(stdout.trim()).toBe("5")
})
