// Links that are slow but steady. The short pingInterval gives a link up after two seconds of silence.
import { test } from "./fixtures"
import { FALLBACK, startNginx } from "./harness"
import { startProxy } from "./proxy"

const KB = 1024

async function listening(start, channel, options = {}) {
  const { gateway, link, tab } = await start(options)
  const page = await tab({ via: link })
  await page.run((channel) => {
    open({ pingInterval: 1500 })
    client.subscribe(channel, ({ data }) => note("got")(data.length), { onGap: note("gaps") })
  }, channel)
  await page.settle()
  return { gateway, link, page }
}

const messages = (channel, ...sizes) => sizes.map((size) => ({ channel, data: "x".repeat(size) }))

async function expectNoTrouble(expect, page, sockets) {
  const seen = await Promise.all(["gaps", "errors", "sockets"].map(page.seen))
  expect(seen.map(({ length }) => length)).toEqual([0, 0, sockets])
}

test("a large message arrives on the first link", async ({ start, expect }) => {
  const { gateway, link, page } = await listening(start, "room")
  link.throttle(200 * KB)
  await gateway.api("POST", "/api/publish", messages("room", 900 * KB, 1))
  await page.poll("got").toEqual([900 * KB, 1])
  await expectNoTrouble(expect, page, 1)
})

test.for([
  ["many messages", Array(250).fill(4 * KB)],
  ["a large one", [1, 900 * KB, 2]],
])("a replay of %s arrives", async ([, sizes], { start, expect }) => {
  const { gateway, link, page } = await listening(start, "long.1")
  link.freeze()
  await gateway.api("POST", "/api/publish", messages("long.1", ...sizes))
  link.throttle(200 * KB)
  link.thaw()
  link.cut()
  await page.poll("got").toEqual(sizes)
  await expectNoTrouble(expect, page, 2)
})

test("a large publish goes up", async ({ start, expect }) => {
  const { link, page } = await listening(start, "room")
  link.throttle(200 * KB)
  expect(await page.run((size) => client.publish("other", "x".repeat(size)), 900 * KB)).toEqual({
    receivers: 0,
  })
  await expectNoTrouble(expect, page, 1)
})

test("a link that is too slow for an ordinary frame gets more time on the next try", async ({
  start,
  expect,
}) => {
  const { gateway, link, page } = await listening(start, "long.1")
  link.throttle(24 * KB)
  await gateway.api("POST", "/api/publish", messages("long.1", 60 * KB, 1))
  await page.poll("got").toEqual([60 * KB, 1])
  expect(await page.seen("gaps")).toEqual([])
})

test("a replay that is cut off every time is given up, with a gap", async ({ start, expect }) => {
  const { gateway, tab } = await start()
  const page = await tab()
  await page.run(() => {
    window.tamper = { received: (frame) => frame.length > 100_000 && 1009 }
    Math.random = () => 0.01
    open()
    client.subscribe("long.1", note("got"), { onGap: note("gaps") })
  })
  await page.settle()
  await gateway.api("POST", "/api/publish", messages("long.1", 200 * KB))
  await page.poll("gaps").toEqual([true])
  await gateway.publish("long.1", "after")
  await page.poll("got").toEqual(["after"])
  expect(await page.seen("sockets")).toHaveLength(5)
})

test("behind nginx, a bare WebSocket that works off a burst stays, and a dead one goes", async ({
  start,
  expect,
  onTestFinished,
  skip,
}) => {
  skip(FALLBACK, "it uses a WebSocket, and not the client")
  const { gateway, tab } = await start({ flags: ["--heartbeat", "1s"] })
  const nginx = await startNginx([gateway, gateway])
  const link = await startProxy(nginx.port)
  onTestFinished(() => Promise.all([link.stop(), nginx.stop()]))
  const page = await tab()
  await page.run(
    async (url) => {
      const token = await mint()
      const socket = new WebSocket(url)
      socket.onopen = () =>
        socket.send(`[{"type":"auth","token":"${token}"},{"type":"subscribe","channel":"room"}]`)
      socket.onmessage = ({ data }) => note("got")(JSON.parse(data).data.length)
    },
    link.wsUrl.replace("ws:", "wss:"),
  )
  await expect.poll(() => gateway.publish("room", "")).toEqual({ receivers: 1 })

  const burst = Array(750).fill(4 * KB)
  link.throttle(400 * KB)
  await gateway.api("POST", "/api/publish", messages("room", ...burst))
  await page.poll("got").toEqual([0, ...burst])
  expect(await gateway.publish("room", "")).toEqual({ receivers: 1 })

  link.freeze()
  await gateway.api("POST", "/api/publish", messages("room", ...burst))
  await expect.poll(gateway.log).toContain("reason=heartbeat")
})

test("a busy link that keeps dying is given up as soon each time", async ({ start, expect }) => {
  const { gateway, link, page } = await listening(start, "room")
  for (let gaps = 1; gaps <= 4; gaps++) {
    link.freeze()
    link.thaw()
    await page.poll("gaps").toHaveLength(gaps)
    await gateway.publish("room", "x")
    await page.poll("got").toHaveLength(gaps)
  }
  expect(await page.seen("errors")).toEqual([])
})

test("a token is renewed in time while the replies wait behind a backlog", async ({ start, expect }) => {
  const { gateway, link, page } = await listening(start, "room")
  page.claims.ttl = 12
  await page.run(() => client.refresh())
  const burst = Array(650).fill(4 * KB)
  link.throttle(100 * KB)
  await gateway.api("POST", "/api/publish", messages("room", ...burst))
  await expect.poll(() => page.seen("got"), { timeout: 60_000 }).toHaveLength(burst.length)
  await page.settle()
  await expectNoTrouble(expect, page, 1)
})
