import { connect, type SluiceError } from "@sluice/client"
import { byId, showError, showStatus } from "./page.ts"

const ROOM = "demo.chat"
const MAX_LINES = 500
const input = byId("text") as HTMLInputElement

// `append` inserts strings as text, so nothing that a user writes can become markup.
function element(tag: string, className: string, ...children: (string | Node)[]) {
  const node = Object.assign(document.createElement(tag), { className })
  node.append(...children)
  return node
}

// A <bdi> takes its direction from its own text, which may run from right to left.
const nameOf = (user?: string) => element("bdi", "name", user || "anonymous")
const bubble = (text: string) => element("bdi", "bubble", text)

function addLine(className: string, ...children: (string | Node)[]) {
  const lines = byId("messages")
  if (lines.childElementCount >= MAX_LINES) lines.firstElementChild?.remove()
  return lines.appendChild(element("p", className, ...children))
}

const name =
  new URLSearchParams(location.search).get("name")?.trim() || `guest-${crypto.randomUUID().slice(0, 4)}`
history.replaceState(null, "", `?${new URLSearchParams({ name })}`)
byId("name").setAttribute("value", name)

// In your application, your own server signs this token for the user who is logged in.
async function token() {
  const response = await fetch(`../dev/token?${new URLSearchParams({ sub: name })}`).catch(() => {
    throw new Error("cannot reach the gateway")
  })
  if (response.ok) return response.text()
  const refusal = await response.json().catch(() => null)
  throw new Error(`no token: ${refusal?.message ?? `the gateway answered ${response.status}`}`)
}

const client = connect("../ws", { token, onError: showError })
client.onStatus(showStatus)

// `from` is set by the gateway and can be trusted; `data` is whatever the sender chose.
client.subscribe<{ text?: unknown } | null>(
  ROOM,
  ({ from, data }) => {
    if (typeof data?.text !== "string" || !data.text.trim()) return
    addLine(from === name ? "own" : "", nameOf(from), bubble(data.text))
  },
  { onGap: () => addLine("notice", "Messages may have been missed while you were offline.") },
)

client.presence(
  ROOM,
  (people) => {
    const rows = people.map(({ user, self }) => element("li", self ? "own" : "", nameOf(user)))
    byId("people").replaceChildren(...rows)
  },
  { state: {} },
)

const typing = client.typing(ROOM, (people) => {
  const names = people.flatMap(({ user }) => [", ", nameOf(user)]).slice(1)
  const verb = people.length === 1 ? " is typing…" : " are typing…"
  byId("typing").replaceChildren(...(people.length > 0 ? [element("span", "name", ...names), verb] : []))
})
input.addEventListener("input", () => (input.value.trim() ? typing.keystroke() : typing.clear()))

/** Shows the message at once, and then what became of it. */
function send(text: string) {
  const body = bubble(text)
  const outcome = element("small", "outcome", "Sending…")
  addLine("own", nameOf(name), body, outcome)
  byId("log").scrollTop = 0 // The log is reversed, so this is its end.

  const wasOffline = client.status === "reconnecting" || client.status === "closed"
  function failed({ code, message }: SluiceError) {
    // Only the answer may have been lost, so sending it again could repeat it.
    if ((code === "offline" && !wasOffline) || code === "unavailable") {
      outcome.replaceWith(element("small", "outcome warn", "Perhaps sent: the gateway did not confirm it."))
      return
    }
    const cause = code === "too_large" ? `too long (${message})` : message
    outcome.replaceWith(element("small", "outcome bad", `Not sent: ${cause}.`))
    if (text.length > 80) body.textContent = `${text.slice(0, 80)}…`
    input.value ||= text
  }
  client.publish(ROOM, { text }, { echo: false }).then(() => outcome.remove(), failed)
}

byId("composer").addEventListener("submit", (event) => {
  event.preventDefault()
  const text = input.value.trim()
  input.value = ""
  if (text) send(text)
})
input.focus()
