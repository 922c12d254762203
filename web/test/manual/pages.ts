// What a page needs beyond its own text, what its reader must then see, and which blocks are not run.
//
// A step's key is text that one block of the page has, and no other. Its value is the reason why the block
// is not run, or a function. That gets the reader, `follow`, which does what the block says, and the code.
import { once } from "node:events"
import { existsSync, readFileSync } from "node:fs"
import { createServer } from "node:http"
import { join } from "node:path"
import { json } from "node:stream/consumers"
import { expect } from "vitest"
import { until } from "./machine"
import { ROOT } from "./markdown"

const EXPORT_KEY = "export SLUICE_JWT_SECRET=$(openssl rand -hex 32)"
const KEEP_ALL = `echo 'channels: [{ match: "*", keep: 10 }]' > kept.yaml\nexport SLUICE_CONFIG=kept.yaml`
const START_REDIS = "redis-server --port 6379 --bind 127.0.0.1 --save ''"

const fieldsOf = (object) => Object.keys(object).sort()
const outputOf = async (reader, command) => (await reader.run(command)).output.trim()
const shows = (tab, text) => until(async () => expect(await tab.page.textContent("body")).toContain(text))
const called = (tab, name, ...values) =>
  until(async () => expect(await tab.calls(name)).toContainEqual(expect.arrayContaining(values)))
const message = (data) => expect.objectContaining({ data })

/** A step for a subscription: a message on the channel must reach the reader's function `name`. */
const delivers =
  (channel, name, argument = message) =>
  async (reader, follow) => {
    const tab = await follow()
    await reader.publish(channel, "live")
    await called(tab, name, argument("live"))
  }

/** A step for a publisher: a subscriber of the channel must get the data. */
const publishes = (channel, data) => async (reader, follow) => {
  await reader.assumeGateway()
  const socket = await reader.subscribe(channel)
  await follow()
  await socket.next({ type: "message", data })
}

/** Gives the cursor of a new message. */
async function publishKept(reader, channel) {
  await reader.assumeGateway()
  const socket = await reader.subscribe(channel)
  await reader.publish(channel, "stored")
  return (await socket.next({ type: "message" })).cursor
}

/** Starts the reader's `backend`, which notes the gateway's requests and gives each its `answer`. */
async function startBackend(reader) {
  const backend = { requests: [], answer: {} }
  const server = createServer(async (request, response) => {
    backend.requests.push({ path: request.url, body: await json(request).catch(() => null) })
    response.setHeader("content-type", "application/json").end(JSON.stringify(backend.answer))
  })
  await once(server.listen(reader.ports[3000], "127.0.0.1"), "listening")
  reader.defer(() => server.close().closeAllConnections())
  reader.backend = backend
}

const seriesOf = (tab) =>
  tab.page.$$eval("figure", (figures) =>
    figures.map((figure) => [figure.textContent, figure.querySelector("polyline").points.length]),
  )

export const SCENARIOS = {
  "README.md": {
    async setUp(reader) {
      reader.path = "/"
      await reader.run(`cd '${ROOT}'`)
    },
    steps: {
      async 'import("/sluice.js")'(reader, follow) {
        reader.tab = await follow()
      },
      async "curl "(reader, follow) {
        await follow()
        await until(() => expect(reader.tab.logs).toContain("orders.42 {status: paid}"))
      },
      async "client.typing"(_, follow) {
        const tab = await follow()
        await called(tab, "showPeople", [expect.objectContaining({ state: { name: "Alice" } })])
      },
      plot: delivers("metrics.cpu", "plot"),
    },
  },

  "docs/architecture.md": { steps: { "socket → protocol": "a diagram" } },

  "docs/chat.md": {
    steps: {
      "make chat": "chat-example.test.ts runs the example",
      "resumed: true": async (_, follow) => called(await follow(), "reload"),
      Composer: async (_, follow) => shows(await follow(), "1 online, 0 typing"),
    },
  },

  "docs/choosing.md": {
    steps: {
      async "latest: true"(reader, follow) {
        await publishKept(reader, "metrics.cpu")
        await called(await follow(), "plot", message("stored"))
      },
      async "history: 100"(reader, follow) {
        reader.storedCursor = await publishKept(reader, "room.1")
        const tab = await follow()
        await called(tab, "scrollToEnd")
        expect(await tab.calls("append")).toEqual([[message("stored")]])
      },
      async storedCursor(reader, follow) {
        await reader.publish("room.1", "missed")
        const tab = await follow()
        await until(async () => expect(await tab.calls("append")).toEqual([[message("missed")]]))
      },
      "client.watch": async (_, follow) => called(await follow(), "render", { id: 42 }),
    },
  },

  "docs/client.md": {
    steps: {
      fetchToken: delivers("orders.42", "render", String),
      "/realtime-token": (reader, follow, code) =>
        delivers("room.1", "append")(reader, () =>
          follow(code.replace("/realtime-token", "/dev/token?sub=alice")),
        ),
    },
  },

  "docs/cluster.md": {
    setUp: (reader) => reader.run(`${START_REDIS}\n${KEEP_ALL}`),
    steps: {
      "redis-cli PUBLISH": publishes("room.1", { text: "hi" }),
      async XRANGE(reader, follow) {
        await publishKept(reader, "orders.42")
        expect((await follow()).output).toContain('data\n"stored"')
      },
      x1esluice1: "bytes in Redis, with made-up numbers",
      "ACL SETUSER": "the tests of hub/engine/redis read it from the page, and run as that user",
    },
  },

  "docs/console.md": { setUp: (reader) => reader.run(EXPORT_KEY) },

  "docs/dashboard.md": {
    setUp: (reader) => reader.run(START_REDIS),
    steps: {
      async "npx esbuild"(reader, follow) {
        await follow()
        reader.tab = await reader.open("http://127.0.0.1:8000")
        await shows(reader.tab, "metrics.cpu: 42")
        await reader.publish("metrics.cpu", 43)
        const drawn = [
          ["metrics.cpu: 43", 2],
          ["metrics.queue: 7", 1],
        ]
        await until(async () => expect((await seriesOf(reader.tab)).sort()).toEqual(drawn))
      },
      async '"delete":true'(reader, follow) {
        await follow()
        await until(async () => expect(await seriesOf(reader.tab)).toEqual([["metrics.cpu: 43", 2]]))
      },
      async loadSavedAnswer(reader, follow) {
        const tab = await follow()
        await until(async () => expect((await tab.calls("append")).join("")).toBe("Hello, world"))
        expect(await tab.calls("loadSavedAnswer")).toEqual([])
        await reader.publish("answer.7", { n: 9, text: "!" })
        await called(tab, "loadSavedAnswer", 7)
        // The next gateway would refuse them.
        await Promise.all([tab.page.close(), reader.tab.page.close()])
      },
      async "--sub collector"(reader, follow) {
        const token = await outputOf(reader, "sluice token --sub alice --subscribe 'metrics.*'")
        const socket = await reader.subscribe("metrics.cpu", token)
        await follow()
        await socket.next({ from: "collector", data: 55 })
      },
    },
  },

  "docs/embedding.md": {
    steps: {
      // The options go into the program above, in place of the one that runs.
      async "options.MaxMessageSize"(reader, _, code) {
        const program = readFileSync(join(reader.folder, "main.go"), "utf8")
          .replace(/\t"(.*)\/gateway"/, '\t"$1/auth"\n$&')
          .replace("\tg, err := gateway.New", `${code}$&`)
        reader.write("main.go", program)
        reader.expectNoFaults()
        await reader.stopAll()
        await reader.run(`${EXPORT_KEY}\ngo run main.go`)
        await reader.run(`export SLUICE_TOKEN=$(sluice token --sub alice)
sluice sub --url http://127.0.0.1:8080/realtime lobby clock
# → "channel":"clock"`)
      },
    },
  },

  "docs/install.md": {
    steps: { "make dist": "it has been run already, for the release that all pages use" },
  },

  "docs/loadtest.md": {
    steps: {
      async "--html"(reader, follow) {
        await follow()
        expect(existsSync(join(reader.folder, "report.html"))).toBe(true)
      },
      // A short run, against a gateway of the test's own.
      async "--url"(reader, follow, code) {
        await reader.run("openssl rand -hex 32 > jwt.key\nsluice serve --jwt-secret-file jwt.key")
        await follow(
          code.replace("https://staging.example.com", "http://127.0.0.1:8080 --readers 20 --duration 1s"),
        )
      },
    },
  },

  "docs/logins.md": {
    setUp: startBackend,
    steps: {
      async "// token.js"(reader, follow) {
        await follow()
        const use = `import("./token.js").then((m) => m.tokenFor({ id: "bob", teamId: 7 })).then(console.log)`
        const token = await outputOf(reader, `npm install jose\nnode --no-warnings -e '${use}'`)
        const socket = await reader.subscribe("team.7.news", token)
        expect(await socket.send({ type: "subscribe", channel: "team.8.news" })).toMatchObject({
          code: "forbidden",
        })
      },
      async "POST /hooks/authorize"(reader, _, code) {
        const [question, answer] = code.match(/{.*}/g).map((text) => JSON.parse(text))
        reader.backend.answer = answer
        reader.alice = await reader.subscribe("room.1", await outputOf(reader, "sluice token --sub alice"))
        const asked = { path: "/hooks/authorize", body: { ...question, channels: ["room.1"] } }
        expect(reader.backend.requests).toEqual([asked])
      },
      async "/api/recheck"(reader, follow) {
        reader.backend.answer = { subscribe: [] }
        await follow()
        await reader.alice.next({ type: "unsubscribed", channel: "room.1" })
      },
      async "/api/revoke"(reader, follow) {
        await follow()
        await reader.alice.next({ type: "close", code: 4003 })
      },
      "jwks-url": (_, follow, code) =>
        follow(code.replaceAll("https://login.example.com", "http://127.0.0.1:3000")),
    },
  },

  "docs/migrating.md": {
    setUp: (reader) => reader.run(`${START_REDIS}\nsluice serve --dev`),
    steps: {
      async "client.psubscribe"(reader, follow) {
        const tab = await follow()
        await reader.publish("orders.42.paid", "live")
        await called(tab, "show", "orders.42.paid", "live")
        await tab.page.close()
      },
      async "--redis-url"(reader, follow) {
        await follow()
        await publishes("orders.42", "paid")(reader, () => reader.run("redis-cli PUBLISH orders.42 paid"))
      },
    },
  },

  "docs/operations.md": {
    steps: {
      async "sluice serve"(reader, follow) {
        await follow()
        await reader.run("curl http://127.0.0.1:9464/metrics\n# → sluice_sessions 0")
      },
      "kubectl apply": "it needs a cluster; internal/e2e builds the kustomization",
      "kubectl exec": "it needs a cluster; internal/e2e runs and reloads the pods as processes",
    },
  },

  "docs/protocol.md": {
    setUp: (reader) => reader.run(`${EXPORT_KEY}\n${KEEP_ALL}\nsluice serve --dev`),
    steps: {
      // A `gap` takes a fault to cause, and has no fields to compare.
      async '{"type":"ok","id":2'(reader, _, code) {
        const token = (grants) => outputOf(reader, `sluice token --sub alice ${grants}`)
        const socket = await reader.subscribe("room.1", await token("--subscribe '*' --publish '*'"))
        await socket.accept({ type: "subscribe", channel: "room.1", presence: true })
        await socket.accept({ type: "psubscribe", pattern: "room.*", history: 1, synced: true })
        await socket.next({ type: "synced" })
        await socket.accept({ type: "publish", channel: "room.1", data: 1 })
        await socket.accept({ type: "track", channel: "room.1", state: {} })
        const { set } = await socket.next({ set: [expect.anything()] })
        await socket.accept({ type: "untrack", channel: "room.1" })
        await socket.next({ gone: [set[0].id] })
        await socket.send({ type: "subscribe" })
        await socket.accept({ type: "auth", token: await token("") })

        const shown = code.match(/.+/g).map((line) => JSON.parse(line))
        for (const event of shown.filter(({ type }) => type !== "gap")) {
          const real = () => Object.assign({}, ...socket.events.filter(({ type }) => type === event.type))
          await until(() => expect(fieldsOf(real())).toEqual(expect.arrayContaining(fieldsOf(event))))
          if (event.set) expect(fieldsOf(event.set[0])).toEqual(fieldsOf(set[0]))
        }
      },
      async CURSOR(reader, follow, code) {
        const socket = await follow(code.replace("CURSOR", await publishKept(reader, "room.1")))
        await socket.next({ recovered: true })
      },
      "data: HANDLE": "one side of an exchange, which the fallback project makes in every test",
      "HANDLE 0": "the other side",
    },
  },

  "docs/react.md": {
    steps: {
      async useChannel(reader, follow) {
        const tab = await follow()
        const socket = await reader.subscribe("other", await reader.devToken())
        await socket.accept({ type: "publish", channel: "room.1", data: { id: "1", text: "hi" } })
        await shows(tab, "alice: hi")
      },
    },
  },

  "docs/redis-port.md": {
    steps: {
      "PUBLISH news": publishes("news", { text: "hello" }),
      async "node orders.js"(reader, follow) {
        const socket = await reader.subscribe("orders.42", await outputOf(reader, "echo $TOKEN"))
        await follow()
        await socket.next({ from: "shop", data: { status: "paid" } })
      },
      "config/database.php": "settings of a Laravel application; gateway/internal/resp runs its broadcaster",
    },
  },

  "docs/sse.md": { steps: { EventSource: delivers("scores", "show", String) } },

  "docs/troubleshooting.md": {
    steps: {
      async "sluice sub"(reader, follow) {
        const job = await follow()
        await until(async () => {
          await reader.publish("room.1", "hi")
          expect(job.output).toContain('"channel":"room.1"')
        })
      },
    },
  },

  "docs/webhooks.md": {
    setUp: startBackend,
    steps: {
      async '{"events"'(reader, _, code) {
        const [shown] = JSON.parse(code).events
        const socket = await reader.subscribe(shown.channel, await reader.devToken())
        await socket.accept({ type: "track", channel: shown.channel, state: {} })
        const events = () => reader.backend.requests.flatMap(({ body }) => body.events)
        const joined = { ...shown, type: "joined", id: expect.any(String), time: expect.any(String) }
        await until(() => expect(events()).toContainEqual(joined))
      },
    },
  },
}
