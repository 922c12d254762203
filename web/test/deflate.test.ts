import { test } from "./fixtures"

const config = `channels: [{ match: "z.*", keep: 1, compress: true }]`

test("Chromium reads compressed batches and single events, and writes compressed", async ({
  start,
  expect,
}) => {
  const { gateway, tab } = await start({ config })
  const series = (value) =>
    Array.from({ length: 500 }, (_, i) => ({ channel: `z.${1000 + i}`, data: value + i }))
  await gateway.api("POST", "/api/publish", series(0))
  const page = await tab()
  await page.run(
    (token) => {
      window.sockets = ["sluice.batch", []].map((protocol, i) => {
        const socket = new WebSocket(wsUrl, protocol)
        const commands = [
          { type: "auth", token },
          { type: "psubscribe", pattern: "*", snapshot: true },
        ]
        socket.onopen = () => socket.send(JSON.stringify(commands))
        socket.onmessage = ({ data }) => [JSON.parse(data)].flat().forEach(note(`got${i}`))
        return socket
      })
    },
    gateway.token({ subscribe: ["*"], publish: ["*"] }),
  )
  const sent = series(0)
  const allArrive = async () => {
    for (const name of ["got0", "got1"]) await page.poll(name).toEqual(sent.map(({ data }) => data))
  }
  await allArrive()

  const large = { channel: "z.large", data: "é".repeat(200_000) }
  const live = [...series(500), { channel: "plain", data: "between" }, ...series(1000)]
  await gateway.api("POST", "/api/publish", live)
  await page.run((message) => sockets[0].send(JSON.stringify({ type: "publish", ...message })), large)
  sent.push(...live, large)
  await allArrive()

  expect(await page.run(() => sockets.map(({ extensions }) => extensions))).toEqual([
    expect.stringContaining("permessage-deflate"),
    expect.stringContaining("permessage-deflate"),
  ])
  // Uncompressed, the two would have been sent over a megabyte.
  expect(await gateway.metric("sluice_written_bytes_total")).toBeLessThan(100_000)
})
