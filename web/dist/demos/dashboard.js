// demos/dashboard.ts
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

// demos/dashboard.ts
var WINDOW_MS = 6e4;
var BREAK_MS = 3e3;
var find = (selector, root) => root.querySelector(selector);
var formatter = (options) => new Intl.NumberFormat("en", options).format;
var plain = formatter({ maximumFractionDigits: 2 });
var percent = formatter({ style: "unit", unit: "percent", maximumFractionDigits: 0 });
var rate = (bytes) => bytes < 1e6 ? `${(bytes / 1e3).toFixed(1)} kB/s` : `${(bytes / 1e6).toFixed(1)} MB/s`;
function addChart(channel, title, format, least) {
  const card = find("section", byId("card").content).cloneNode(true);
  find("h2", card).textContent = card.ariaLabel = title;
  find("code", card).textContent = channel;
  byId("cards").append(card);
  const points = [];
  function draw() {
    const now = Date.now();
    while (points[0] && now - points[0].time > WINDOW_MS + BREAK_MS) points.shift();
    const newest = points.at(-1);
    const peak = Math.max(...points.map((point) => point.value));
    const x = (time) => 100 - 100 * (now - time) / WINDOW_MS;
    const y = (value) => 98 - 96 * value / Math.max(least, peak);
    let line = "";
    let area = "";
    for (const [index, to] of points.entries()) {
      const before = points[index - 1];
      const from = before && to.time - before.time < BREAK_MS ? before : to;
      const step = `M${x(from.time)} ${y(from.value)}L${x(to.time)} ${y(to.value)}`;
      line += step;
      area += `${step}V100H${x(from.time)}Z`;
    }
    find(".line", card).setAttribute("d", line);
    find(".area", card).setAttribute("d", area);
    find("strong", card).textContent = newest && now - newest.time < BREAK_MS ? format(newest.value) : "\u2013";
    find("small", card).textContent = newest ? `peak ${format(peak)}` : "no values";
  }
  return { points, draw };
}
var metrics = [
  ["demo.metrics.cpu", "CPU", percent, 100],
  ["demo.metrics.memory", "Memory", percent, 100],
  ["demo.metrics.load", "Load average", plain, 1],
  ["demo.metrics.net.in", "Network in", rate, 1e3],
  ["demo.metrics.net.out", "Network out", rate, 1e3],
  ["demo.metrics.sessions", "Gateway sessions", plain, 4]
];
var charts = /* @__PURE__ */ new Map();
for (const [channel, title, format, least] of metrics)
  charts.set(channel, addChart(channel, title, format, least));
var frame = 0;
function redraw() {
  cancelAnimationFrame(frame);
  frame = requestAnimationFrame(() => {
    for (const chart of charts.values()) chart.draw();
  });
}
setInterval(redraw, 1e3);
var client = connect("../ws", { onError: showError });
client.onStatus(showStatus);
client.psubscribe(
  "demo.metrics.*",
  ({ channel, data, age = 0, deleted }) => {
    const points = charts.get(channel)?.points;
    if (deleted) points?.splice(0);
    else if (typeof data === "number") points?.push({ time: Date.now() - age, value: data });
    redraw();
  },
  { history: 60, latest: true }
);
