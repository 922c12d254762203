// demos/chat.ts
import { connect } from "../sluice.js";

// demos/page.ts
var byId = (id) => document.getElementById(id);
function showStatus(status) {
  byId("status").textContent = document.body.dataset.status = status;
  if (status === "connected") byId("problem").textContent = "";
}
function showError({ message, cause }) {
  const advice = document.body.dataset.status === "closed" ? " Reload the page to connect again." : "";
  byId("problem").textContent = `Error: ${cause instanceof Error ? cause.message : message}.${advice}`;
}

// demos/chat.ts
var ROOM = "demo.chat";
var MAX_LINES = 500;
var input = byId("text");
function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}
var nameOf = (user) => element("bdi", "name", user || "anonymous");
var bubble = (text) => element("bdi", "bubble", text);
function addLine(className, ...children) {
  const lines = byId("messages");
  if (lines.childElementCount >= MAX_LINES) lines.firstElementChild?.remove();
  return lines.appendChild(element("p", className, ...children));
}
var name = new URLSearchParams(location.search).get("name")?.trim() || `guest-${crypto.randomUUID().slice(0, 4)}`;
history.replaceState(null, "", `?${new URLSearchParams({ name })}`);
byId("name").setAttribute("value", name);
async function token() {
  const response = await fetch(`../dev/token?${new URLSearchParams({ sub: name })}`).catch(() => {
    throw new Error("cannot reach the gateway");
  });
  if (response.ok) return response.text();
  const refusal = await response.json().catch(() => null);
  throw new Error(`no token: ${refusal?.message ?? `the gateway answered ${response.status}`}`);
}
var client = connect("../ws", { token, onError: showError });
client.onStatus(showStatus);
client.subscribe(
  ROOM,
  ({ from, data }) => {
    if (typeof data?.text !== "string" || !data.text.trim()) return;
    addLine(from === name ? "own" : "", nameOf(from), bubble(data.text));
  },
  { onGap: () => addLine("notice", "Messages may have been missed while you were offline.") }
);
client.presence(
  ROOM,
  (people) => {
    const rows = people.map(({ user, self }) => element("li", self ? "own" : "", nameOf(user)));
    byId("people").replaceChildren(...rows);
  },
  { state: {} }
);
var typing = client.typing(ROOM, (people) => {
  const names = people.flatMap(({ user }) => [", ", nameOf(user)]).slice(1);
  const verb = people.length === 1 ? " is typing\u2026" : " are typing\u2026";
  byId("typing").replaceChildren(...people.length > 0 ? [element("span", "name", ...names), verb] : []);
});
input.addEventListener("input", () => input.value.trim() ? typing.keystroke() : typing.clear());
function send(text) {
  const body = bubble(text);
  const outcome = element("small", "outcome", "Sending\u2026");
  addLine("own", nameOf(name), body, outcome);
  byId("log").scrollTop = 0;
  const wasOffline = client.status === "reconnecting" || client.status === "closed";
  function failed({ code, message }) {
    if (code === "offline" && !wasOffline || code === "unavailable") {
      outcome.replaceWith(element("small", "outcome warn", "Perhaps sent: the gateway did not confirm it."));
      return;
    }
    const cause = code === "too_large" ? `too long (${message})` : message;
    outcome.replaceWith(element("small", "outcome bad", `Not sent: ${cause}.`));
    if (text.length > 80) body.textContent = `${text.slice(0, 80)}\u2026`;
    input.value ||= text;
  }
  client.publish(ROOM, { text }, { echo: false }).then(() => outcome.remove(), failed);
}
byId("composer").addEventListener("submit", (event) => {
  event.preventDefault();
  const text = input.value.trim();
  input.value = "";
  if (text) send(text);
});
input.focus();
