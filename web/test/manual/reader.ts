// Follows one page from top to bottom, as a reader does.
import { once } from "node:events"
import { expect } from "vitest"
import { openTab, runFragment, SCRIPTS } from "./fragments"
import { until } from "./machine"
import { blocksOf, read } from "./markdown"
import { GATEWAY } from "./shell"

function expectExcerpt(code, source) {
  const unindented = (text) => text.replace(/^\s+/gm, "")
  expect(unindented(read(source)).includes(unindented(code)), `${source} has these lines`).toBe(true)
}

/** Opens a bare WebSocket. `send` gives a command's reply, and `next` waits for an event with these fields. */
async function openSocket(url) {
  const socket = new WebSocket(`${url.replace("http", "ws")}/ws`)
  const events = []
  socket.onmessage = ({ data }) => events.push(JSON.parse(data))
  socket.onclose = ({ code }) => events.push({ type: "close", code })
  await once(socket, "open")
  async function next(fields) {
    const wanted = expect.objectContaining(fields)
    await until(() => expect(events).toContainEqual(wanted))
    return events.find((event) => wanted.asymmetricMatch(event))
  }
  let lastId = 0
  function send(command) {
    const id = ++lastId
    socket.send(JSON.stringify({ ...command, id }))
    return next({ id })
  }
  const accept = async (command) => {
    const reply = await send(command)
    expect(reply, `${JSON.stringify(command)} got ${reply.message}`).toMatchObject({ type: "ok" })
    return reply
  }
  return { events, next, send, accept }
}

/** `app` has the packed package, and `context` is the browser's. */
export function createReader({ page, shell, app, context, defer }) {
  const blocks = blocksOf(page)
  const tabs = []

  const reader = {
    ...shell,
    defer,
    /** Where fragments run: an empty page of the gateway's origin. */
    path: "/healthz",
    storedCursor: "",

    async open(url) {
      tabs.push(await openTab(context, shell.localize(url)))
      return tabs.at(-1)
    },

    connect: () => openSocket(shell.url),

    async subscribe(channel, token = undefined) {
      const socket = await reader.connect()
      if (token) await socket.accept({ type: "auth", token })
      await socket.accept({ type: "subscribe", channel })
      return socket
    },

    async publish(channel, data) {
      const body = JSON.stringify({ channel, data })
      const response = await fetch(`${shell.url}/api/publish`, { method: "POST", body })
      expect(response.status).toBe(200)
    },

    devToken: async () => (await fetch(`${shell.url}/dev/token?sub=alice`)).text(),

    expectNoFaults() {
      expect(tabs.flatMap((tab) => tab.faults)).toEqual([])
      shell.expectAllRunning()
    },

    /** Gives a command's job, or a fragment's tab. */
    async follow(block) {
      const { language, code, file, source } = block
      if (source) return expectExcerpt(code.replace(/.*\n/, ""), source)
      if (file) return shell.write(file, shell.localize(code))
      if (language === "yaml") return checkSettings(code)

      await assumeGateway()
      if (language === "sh") return shell.run(code)
      if (language === "json") return sendCommands(code)
      if (!SCRIPTS.includes(language)) throw new Error("nothing runs this block: give it a step in pages.ts")
      const tab = await reader.open(`http://127.0.0.1:8080${reader.path}`)
      const values = { url: shell.url, token: await reader.devToken(), storedCursor: reader.storedCursor }
      await runFragment(app, tab, { language, code: shell.localize(code) }, values)
      return tab
    },

    assumeGateway,
  }

  async function assumeGateway() {
    if (shell.hasGateway() || blocks.some(({ language, code }) => language === "sh" && GATEWAY.test(code)))
      return
    const hasSettings = blocks.some(({ file }) => file === "sluice.yaml")
    await shell.run(`sluice serve --dev ${hasSettings ? "--config sluice.yaml" : ""}`)
  }

  // Of the network, `sluice check` asks only jwks-url.
  function checkSettings(code) {
    shell.write("excerpt.yaml", code.replace(/^jwks-url:.*/m, shell.localize))
    return shell.run("env SLUICE_JWT_SECRET=$(openssl rand -hex 32) sluice check --config excerpt.yaml")
  }

  async function sendCommands(code) {
    const socket = await reader.connect()
    for (const line of code.trim().split("\n")) await socket.accept(JSON.parse(line))
    return socket
  }

  return reader
}
