// Moving between WebSockets and HTTP, and what only HTTP has to get right.
import { execFile } from "node:child_process"
import { createServer, request } from "node:http"
import { setTimeout as sleep } from "node:timers/promises"
import { promisify } from "node:util"
import { test } from "./fixtures"
import { addresses, listen } from "./harness"

const transportOf = (page) => page.run(() => client.transport)

async function behind(start, treatment, options = {}) {
  const { gateway, link, tab } = await start()
  link.treatWebSockets(treatment)
  const page = await tab({ via: link })
  await page.run((options) => {
    open(options)
    client.subscribe("kept.1", note("got"), { onGap: note("gaps") })
  }, options)
  return { gateway, link, page, tab }
}

test.for(["refuse", "hang", "mute"])(
  "where WebSockets %s, it moves to HTTP",
  async (treatment, { start, expect }) => {
    const { gateway, page } = await behind(start, treatment, { pingInterval: 1500 })
    await page.settle()
    await gateway.publish("kept.1", 1)
    await page.poll("got").toEqual([1])
    expect([await transportOf(page), await page.seen("errors")]).toEqual(["http", []])
    expect(await page.seen("statuses")).toEqual(
      treatment === "mute" ? ["reconnecting", "connected"] : ["connected"],
    )
  },
)

test("a trial of WebSockets that fails disturbs nothing", async ({ start, expect }) => {
  const { page } = await behind(start, "refuse")
  await page.poll("dialed").toHaveLength(2)
  await page.settle()
  expect([await transportOf(page), await page.seen("statuses")]).toEqual(["http", ["connected"]])
})

test("a WebSocket that is slow to open does not make it move to and fro", async ({ start, expect }) => {
  const { page } = await behind(start, "slow")
  await page.poll("dialed").toHaveLength(2)
  await sleep(8000) // The trial would have been answered.
  expect([await transportOf(page), await page.seen("statuses")]).toEqual(["http", ["connected"]])
})

test("where only trials get through, it moves ever less often", async ({ start, expect }) => {
  const { link, page } = await behind(start, "refuse")
  await page.settle()
  await page.run(() => {
    const { send } = WebSocket.prototype
    // Like a filter that lets no token pass.
    WebSocket.prototype.send = function (frame) {
      if (frame.includes("token")) this.dispatchEvent(new CloseEvent("close", { code: 1006 }))
      else send.call(this, frame)
    }
  })
  link.treatWebSockets("pass")
  const once = ["connected", "reconnecting", "connected"]
  await expect.poll(() => page.seen("statuses"), { timeout: 40_000 }).toEqual(once)
  await sleep(6000) // A trial as early as the first would be over.
  expect([await transportOf(page), await page.seen("statuses")]).toEqual(["http", once])
})

test("it moves back to WebSockets, and no kept message or reply is lost", async ({ start, expect }) => {
  const { gateway, link, page } = await behind(start, "refuse")
  await page.settle()
  link.treatWebSockets("pass")
  const accepted = await page.run(async () => {
    const accepted = []
    for (let number = 0; seen.statuses.length < 3; number++) {
      client.publish("kept.1", number).then(
        () => accepted.push(number),
        () => {},
      )
      await new Promise((resolve) => setTimeout(resolve, 5))
    }
    await client.publish("settle", 0)
    return accepted
  })
  await page.poll("got").toEqual(accepted)
  expect([await page.seen("gaps"), await page.seen("errors")]).toEqual([[], []])
  const transports = async () =>
    (await gateway.api("GET", "/api/sessions")).items.map(({ transport }) => transport)
  await expect.poll(transports).toEqual(["websocket"])
  expect(await transportOf(page)).toBe("websocket")
})

test("a restart does not leave it on HTTP", async ({ start, expect }) => {
  const { gateway, page } = await behind(start, "pass")
  await page.settle()
  await gateway.stop()
  await expect.poll(async () => (await page.seen("dialed")).length).toBeGreaterThan(1)
  await gateway.start()
  await page.settle()
  await expect.poll(() => transportOf(page)).toBe("websocket")
})

test("a transport that is chosen is the only one", async ({ start, expect }) => {
  const [http, websocket] = [
    await behind(start, "pass", { transport: "http" }),
    await behind(start, "refuse", { transport: "websocket" }),
  ]
  await http.page.settle()
  await sleep(4500) // The first trial would be over.
  expect([await transportOf(http.page), await http.page.seen("dialed")]).toEqual(["http", []])
  expect([await transportOf(websocket.page), await websocket.page.seen("statuses")]).toEqual([
    "websocket",
    ["reconnecting"],
  ])
})

test("compression is turned off after two compressed WebSockets in a row have broken soon", async ({
  start,
  expect,
}) => {
  const { link, tab } = await start()
  const page = await tab({ via: link })
  await page.run(() => {
    Math.random = () => 0.01
    Object.defineProperty(WebSocket.prototype, "extensions", { get: () => window.extensions })
    open()
  })
  for (const [index, extensions] of ["", "", "permessage-deflate", "permessage-deflate"].entries()) {
    await page.settle()
    await page.run((extensions) => Object.assign(window, { extensions }).name, extensions)
    link.cut()
    await page.poll("dialed").toHaveLength(index + 2)
  }
  await page.settle()
  expect(await page.seen("dialed")).toEqual([...Array(4).fill(link.wsUrl), `${link.wsUrl}?compress=false`])
})

test("text of any kind survives being cut into POSTs and lines", async ({ start, expect }) => {
  const { gateway, page } = await behind(start, "refuse")
  const texts = ["😀".repeat(70_000), `x${"😀".repeat(70_000)}`, "a\n\ndata: b\r\u2028data: c"]
  await page.run((texts) => Promise.all(texts.map((text) => client.publish("kept.1", text))), texts)
  const headers = { authorization: `Bearer ${gateway.token({ admin: true })}` }
  await fetch(`${gateway.url}/api/publish`, {
    method: "POST",
    headers,
    body: '{"channel":"kept.1","data":[1,\r\n\n2]}',
  })
  await page.poll("got").toHaveLength(4)
  expect(await page.seen("got")).toEqual([...texts, [1, 2]])
})

test("a POST whose answer is lost is repeated, and runs once", async ({ start, expect }) => {
  const { page } = await behind(start, "refuse")
  await page.settle()
  await page.run(async () => {
    const { fetch } = window
    let calls = 0
    window.fetch = (...request) =>
      fetch(...request).then((response) => (calls++ % 3 < 2 ? Promise.reject() : response))
    for (const number of [1, 2, 3]) await client.publish("kept.1", number)
  })
  await page.settle()
  expect([await page.seen("got"), await page.seen("statuses")]).toEqual([[1, 2, 3], ["connected"]])
})

test("a POST that hangs is sent again, on the same link", async ({ start, expect }) => {
  const { page } = await behind(start, "refuse")
  await page.settle()
  await page.run(() => {
    const { fetch } = window
    window.fetch = (_, { signal }) => {
      window.fetch = fetch
      return new Promise((_, reject) => signal.addEventListener("abort", reject))
    }
    return client.publish("kept.1", 1)
  })
  await page.poll("got").toEqual([1])
  expect(await page.seen("statuses")).toEqual(["connected"])
})

test("what is published just before close arrives, and a closed tab leaves its rooms", async ({ start }) => {
  const { link, page, tab } = await behind(start, "refuse")
  await page.run(() => void client.presence("room", (people) => note("people")(people.length)))
  const [closing, leaving] = [await tab({ via: link, sub: "bob" }), await tab({ via: link, sub: "carol" })]
  for (const other of [closing, leaving]) {
    await other.run(() => {
      open()
      client.presence("room", () => {}, { state: 1 })
    })
  }
  await page.last("people").toBe(2)
  await closing.run(async () => {
    for (const number of [1, 2, 3]) await void client.publish("kept.1", number).catch(() => {})
    client.close()
  })
  await page.poll("got").toEqual([1, 2, 3])
  await leaving.page.close()
  await page.last("people").toBe(0)
})

test("on HTTP, latest skips ahead behind a link that buffers everything", async ({ start, expect }) => {
  const { gateway, link, page } = await behind(start, "refuse")
  await page.run(
    () => void client.psubscribe("metrics.*", ({ data }) => note("rounds")(data.round), { latest: true }),
  )
  await page.settle()
  link.throttle(50_000)
  const ROUNDS = 100
  for (let round = 1; round <= ROUNDS; round++) {
    const values = Array.from({ length: 100 }, (_, series) => ({
      channel: `metrics.${series}`,
      data: { round, padding: "x".repeat(100) },
    }))
    await Promise.all([gateway.api("POST", "/api/publish", values), sleep(50)])
  }
  // What has arrived so far depends on how long the publishing took. What is still to come does not.
  const arrived = (await page.seen("rounds")).length
  await expect
    .poll(async () => (await page.seen("rounds")).filter((round) => round === ROUNDS))
    .toHaveLength(100)
  expect((await page.seen("rounds")).length - arrived).toBeLessThan((100 * ROUNDS) / 3)
})

test("it works in a Node without WebSocket, under a path prefix, and exits after close", async ({
  start,
  expect,
  onTestFinished,
}) => {
  const { gateway } = await start()
  const paths = new Set()
  const prefixed = createServer((incoming, outgoing) => {
    const { method, headers, url } = incoming
    paths.add(`${method} ${url}`)
    const passed = request(gateway.url + url.replace("/realtime", ""), { method, headers }, (response) =>
      response.on("error", () => {}).pipe(outgoing.writeHead(response.statusCode, response.headers)),
    )
    incoming.pipe(passed.on("error", () => {}))
  })
  const { url } = addresses(await listen(prefixed))
  onTestFinished(() => void prefixed.close().closeAllConnections())
  const source = `
    import { connect } from "${import.meta.dirname}/../dist/sluice.js"
    delete globalThis.WebSocket
    const client = connect("${url}/realtime/ws", { token: "${gateway.token({ admin: true })}" })
    client.subscribe("room", ({ data }) => console.log(data, client.transport))
    await client.publish("room", "over")
    await client.publish("settle", 0)
    client.close()`
  const { stdout } = await promisify(execFile)(process.execPath, ["--input-type=module", "-e", source])
  expect([stdout.trim(), [...paths]]).toEqual(["over http", ["POST /realtime/ws"]])
})
