import { connect } from "@sluice/client"

const ROOM = "demo.chat"
const MAX_LINES = 500

const byId = (id: string) => document.getElementById(id) as HTMLElement
const input = byId("text") as HTMLInputElement

// `append` inserts strings as text, so nothing that a user writes can become markup.
function element(tag: string, className: string, ...children: (string | Node)[]) {
  const node = Object.assign(document.createElement(tag), { className })
  node.append(...children)
  return node
}

function addLine(className: string, ...children: (string | Node)[]) {
  const log = byId("messages")
  const atEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 40
  log.append(element("p", className, ...children))
  if (log.childElementCount > MAX_LINES) log.firstElementChild?.remove()
  if (atEnd) log.scrollTop = log.scrollHeight
}

const name = new URLSearchParams(location.search).get("name") || `guest-${crypto.randomUUID().slice(0, 4)}`
history.replaceState(null, "", `?${new URLSearchParams({ name })}`)

// In your application, your own server signs this token for the user who is logged in.
async function token() {
  const response = await fetch(`../dev/token?${new URLSearchParams({ sub: name })}`)
  if (!response.ok) throw new Error(`no token: ${await response.text()}`)
  return (await response.text()).trim()
}

const client = connect("../ws", { token })
client.onStatus((status) => {
  byId("status").textContent = byId("status").className = status
})

// `from` is set by the gateway and can be trusted; `data` is whatever the sender chose.
client.subscribe<{ text?: unknown } | null>(
  ROOM,
  ({ from, data }) => {
    if (typeof data?.text !== "string") return
    addLine(from === name ? "own" : "", element("b", "", from ?? "anonymous"), element("span", "", data.text))
  },
  { onGap: () => addLine("notice", "Messages may have been missed while you were offline.") },
)

client.presence(
  ROOM,
  (people) => {
    const rows = people.map(({ user, self }) => element("li", self ? "own" : "", user || "anonymous"))
    byId("people").replaceChildren(...rows)
  },
  { state: {} },
)

const typing = client.typing(ROOM, (people) => {
  const names = new Intl.ListFormat("en").format(people.map(({ user }) => user || "anonymous"))
  byId("typing").textContent = names && `${names} ${people.length === 1 ? "is" : "are"} typing…`
})
input.addEventListener("input", () => (input.value ? typing.keystroke() : typing.clear()))

byId("composer").addEventListener("submit", (event) => {
  event.preventDefault()
  const text = input.value
  input.value = ""
  client.publish(ROOM, { text }).catch((error: Error) => {
    addLine("notice", `Could not send “${text}”: ${error.message}`)
    input.value ||= text
  })
})
input.focus()
