// demos/chat.ts
import { connect } from "../sluice.js";
var ROOM = "demo.chat";
var MAX_LINES = 500;
var byId = (id) => document.getElementById(id);
var input = byId("text");
function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}
function addLine(className, ...children) {
  const log = byId("messages");
  const atEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 40;
  log.append(element("p", className, ...children));
  if (log.childElementCount > MAX_LINES) log.firstElementChild?.remove();
  if (atEnd) log.scrollTop = log.scrollHeight;
}
var name = new URLSearchParams(location.search).get("name") || `guest-${crypto.randomUUID().slice(0, 4)}`;
history.replaceState(null, "", `?${new URLSearchParams({ name })}`);
async function token() {
  const response = await fetch(`../dev/token?${new URLSearchParams({ sub: name })}`);
  if (!response.ok) throw new Error(`no token: ${await response.text()}`);
  return (await response.text()).trim();
}
var client = connect("../ws", { token });
client.onStatus((status) => {
  byId("status").textContent = byId("status").className = status;
});
client.subscribe(
  ROOM,
  ({ from, data }) => {
    if (typeof data?.text !== "string") return;
    addLine(from === name ? "own" : "", element("b", "", from ?? "anonymous"), element("span", "", data.text));
  },
  { onGap: () => addLine("notice", "Messages may have been missed while you were offline.") }
);
client.presence(
  ROOM,
  (people) => {
    const rows = people.map(({ user, self }) => element("li", self ? "own" : "", user || "anonymous"));
    byId("people").replaceChildren(...rows);
  },
  { state: {} }
);
var typing = client.typing(ROOM, (people) => {
  const names = new Intl.ListFormat("en").format(people.map(({ user }) => user || "anonymous"));
  byId("typing").textContent = names && `${names} ${people.length === 1 ? "is" : "are"} typing\u2026`;
});
input.addEventListener("input", () => input.value ? typing.keystroke() : typing.clear());
byId("composer").addEventListener("submit", (event) => {
  event.preventDefault();
  const text = input.value;
  input.value = "";
  client.publish(ROOM, { text }).catch((error) => {
    addLine("notice", `Could not send \u201C${text}\u201D: ${error.message}`);
    input.value ||= text;
  });
});
input.focus();
