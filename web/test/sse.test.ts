import { test } from "./fixtures"
import { startNginx } from "./harness"

const PUBLIC = `
grants: { anonymous: { subscribe: ["*"] } }
channels: [{ match: "kept.*", keep: 100 }]
`

/** Runs in the page. */
function read(url) {
  window.events = []
  window.source = new EventSource(url)
  source.onmessage = ({ data }) => events.push(JSON.parse(data))
}

const summary = (page) => () =>
  page.evaluate(() =>
    events.map((event) => (event.type === "message" ? event.data : (event.close ?? event.type))),
  )

test("EventSource gets what it missed or a gap, and stops when an operator closes it", async ({
  start,
  expect,
}) => {
  const { gateway, link, tab } = await start({ config: PUBLIC })
  const { page } = await tab()
  const seen = []
  const sees = (...more) => {
    seen.push(...more)
    return expect.poll(summary(page)).toEqual(seen)
  }
  await page.evaluate(read, `${link.url}/sse?channel=kept.1`)
  await sees("ok")

  for (const data of ["before any message", "a\r\n\nid: b"]) {
    link.cut()
    await gateway.publish("kept.1", data)
    await sees("ok", data)
  }
  await gateway.restart("SIGTERM")
  await sees(1012, "gap", "ok")

  const { items } = await gateway.api("GET", "/api/sessions")
  await gateway.api("DELETE", `/api/sessions/${items[0].id}`)
  await sees(4003)
  await expect.poll(() => page.evaluate(() => source.readyState === EventSource.CLOSED)).toBe(true)
})

test("behind nginx, a page holds more streams than HTTP/1.1 allows it", async ({
  start,
  expect,
  onTestFinished,
}) => {
  const { gateway, tab } = await start({ config: PUBLIC })
  const nginx = await startNginx([gateway, gateway])
  onTestFinished(nginx.stop)
  const { page } = await tab()
  for (let i = 0; i < 8; i++) await page.evaluate(read, `https://127.0.0.1:${nginx.port}/sse?channel=a`)
  await expect.poll(async () => (await gateway.api("GET", "/api/stats")).sessions).toBe(8)
  await gateway.publish("a", "news")
  await expect.poll(async () => (await summary(page)()).filter((data) => data === "news").length).toBe(8)
})
