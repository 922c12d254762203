// How promptly the console answers while it follows a flood and lists a full cluster's sessions.
// Its 15,000 sessions need a descriptor limit (`ulimit -Hn`) above that number.
import { setTimeout as sleep } from "node:timers/promises"
import { expect, onTestFinished, test } from "vitest"
import {
  clusterFor,
  follow,
  link,
  openConsole,
  openSession,
  region,
  search,
  textOf,
  textsOf,
  users,
} from "./console-kit.ts"
import { launchChromium } from "./harness.ts"

const NODES = 3
const SESSIONS = 15_000
const MESSAGES_A_SECOND = 20_000
const BATCH = 200
const WATCH_MS = 5000
/** The longest wait that still feels prompt, as in the Interaction to Next Paint metric. */
const PROMPT_MS = 200

async function connectCrowd(nodes) {
  const sockets = []
  onTestFinished(() => {
    for (const socket of sockets) socket.destroy()
  })
  while (sockets.length < SESSIONS) {
    const wave = Array.from({ length: 250 }, (_, index) =>
      openSession(nodes[index % NODES], `user-${sockets.length + index}`),
    )
    sockets.push(...(await Promise.all(wave)))
  }
}

/** Publishes at the set rate until the returned function is called, which gives the count and the true rate. */
function startFlood(gateway) {
  const start = performance.now()
  let sent = 0
  let stopped = false
  const flooding = (async () => {
    while (!stopped) {
      const message = (_, index) => ({
        channel: `ticks.${index}`,
        data: { sequence: sent + index, price: 101.25 },
      })
      await gateway.api("POST", "/api/publish", Array.from({ length: BATCH }, message))
      sent += BATCH
      const ahead = start + (1000 * sent) / MESSAGES_A_SECOND - performance.now()
      if (ahead > 0) await sleep(ahead)
    }
  })()
  return async () => {
    stopped = true
    await flooding
    return { sent, rate: Math.round((1000 * sent) / (performance.now() - start)) }
  }
}

/** The milliseconds between the page's frames while `work` runs: the longest that any input waits to be seen. */
async function frameGaps(page, work) {
  const recording = await page.evaluateHandle(() => {
    const state = { gaps: [], running: true }
    let last = performance.now()
    requestAnimationFrame(function onFrame() {
      const now = performance.now()
      state.gaps.push(now - last)
      last = now
      if (state.running) requestAnimationFrame(onFrame)
    })
    return state
  })
  await work()
  const gaps = await recording.evaluate((state) => Object.assign(state, { running: false }).gaps)
  gaps.sort((a, b) => a - b)
  const at = (share) => Math.round(gaps[Math.ceil(share * gaps.length) - 1])
  return { frames: gaps.length, "median ms": at(0.5), "p99 ms": at(0.99), "worst ms": at(1) }
}

/** Runs in the page: presses Next until the last page, and counts the distinct sessions that were drawn. */
async function walkSessions() {
  const seen = new Set()
  const ids = () => [...document.querySelectorAll("td.id .mono")].map((cell) => cell.textContent)
  for (;;) {
    while (ids().every((id) => seen.has(id))) await new Promise(requestAnimationFrame)
    for (const id of ids()) seen.add(id)
    const next = document.querySelector(".pager button:last-child")
    if (next.ariaDisabled === "true") return seen.size
    next.click()
  }
}

test(`the console stays responsive at ${MESSAGES_A_SECOND} messages a second and ${SESSIONS} sessions on ${NODES} nodes`, async () => {
  // The crowd answers no pings.
  const { nodes } = await clusterFor(NODES, { flags: ["--heartbeat", "10m"] })
  const [gateway] = nodes
  await connectCrowd(nodes)
  const browser = await launchChromium()
  onTestFinished(() => browser.close())
  const page = await openConsole(browser, gateway, "channels")
  await follow(page, gateway, "ticks.*")
  const show = (view) => link(page, view).click()

  const stopFlood = startFlood(nodes[1])
  let listed = 0
  const gaps = {
    "reading the feed": await frameGaps(page, () => sleep(WATCH_MS)),
    "watching the charts": await frameGaps(page, () => show("Overview").then(() => sleep(WATCH_MS))),
    "paging through the sessions": await frameGaps(page, async () => {
      await show("Sessions")
      listed = await page.evaluate(walkSessions)
    }),
  }
  const searchStart = performance.now()
  await search(page, `user-${SESSIONS - 2}`)
  await textsOf(users(page)).toEqual([`user-${SESSIONS - 2}`])
  console.log(`A user was found in ${Math.round(performance.now() - searchStart)} ms.`)
  const { sent, rate } = await stopFlood()
  console.log(`Time between frames, following ${rate} messages a second, with ${listed} sessions listed:`)
  console.table(gaps)

  await show("Channels")
  await textOf(region(page, "Follow").locator(".note")).toContain(`${sent.toLocaleString("en")} messages`)
  expect(listed).toBe(SESSIONS + 1) // The console's own.
  expect(rate).toBeGreaterThan(0.95 * MESSAGES_A_SECOND)
  for (const [activity, gap] of Object.entries(gaps)) expect(gap["p99 ms"], activity).toBeLessThan(PROMPT_MS)
}, 300_000)
