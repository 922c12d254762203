import { afterAll, expect, onTestFinished, test } from "vitest"
import {
  applyLimits,
  balancerFor,
  button,
  clusterFor,
  figure,
  follow,
  health,
  link,
  notices,
  openConsole,
  openSession,
  problems,
  publish,
  region,
  search,
  textOf,
  textsOf,
  users,
} from "./console-kit.ts"
import { launchChromium, startNginx } from "./harness.ts"

const browser = await launchChromium()
afterAll(() => browser.close())

const config = 'channels: [{ match: "room.*", keep: 10 }]'
const NAMES = ["ann", "bob", "cat"]

const short = (node) => node.id.slice(0, 6)
const rowOf = (page, node) => region(page, "Nodes").getByRole("row", { name: short(node) })
const limitsOf = async (node) => Object.values(await node.api("GET", "/api/limits"))

/** Puts one user on each node, subscribed to room.1 and present in it. */
async function fillRoom(nodes) {
  const commands = [{ type: "track", channel: "room.1", state: { typing: false } }]
  for (const [index, node] of nodes.entries())
    (await openSession(node, NAMES[index], { channels: ["room.1"], commands })).resume()
}

/** Gives a node a second lease, so that it stays listed however long the test takes. Gives the function that ends it. */
async function holdLease(redis, node) {
  const [key, lease] = [await redis.cli("KEYS", "*:nodes"), `${node.id}0HELD`]
  const endInMicroseconds = 1000 * (Date.now() + 3_600_000)
  expect(await redis.cli("ZADD", key, String(endInMicroseconds), lease)).toBe("1")
  return () => redis.cli("ZREM", key, lease)
}

test("shows and acts on the whole cluster, through a balancer that takes the nodes in turn", async () => {
  const { nodes } = await clusterFor(3, { config })
  await fillRoom(nodes)
  await nodes[1].api(
    "POST",
    "/api/publish",
    [1, 2, 3].map((data) => ({ channel: "room.1", data })),
  )
  const page = await openConsole(browser, await balancerFor(nodes))
  await textOf(region(page, "Sessions").locator("p")).toBe("3with 3 subscriptions")
  await textOf(figure(page, "Messages in")).toBe("0")
  await health(page).toBe("Live")
  await notices(page).toBe("")

  await nodes[2].api("PATCH", "/api/limits", {
    "client-output-buffer-limit": "8mb 2mb 5",
    "maxmemory-clients": "1gb",
  })
  await page.getByText("Hard limit differs between nodes").waitFor()
  await applyLimits(page, "16mb 4mb 30")
  await notices(page).toContain("applied on all 3 nodes")
  expect(await Promise.all(nodes.map(limitsOf))).toEqual(
    ["512mb", "512mb", "1gb"].map((memory) => ["16mb 4mb 30", memory]),
  )

  await rowOf(page, nodes[2]).getByRole("link").click()
  await textsOf(users(page)).toEqual(["cat"])
  await link(page, "cat").click()
  await textOf(region(page, "Session")).toContain(short(nodes[2]))
  await link(page, "room.1 present").click()
  await textOf(region(page, "Channel")).toContain("3 subscribers")
  await textsOf(region(page, "Kept messages").locator(".payload")).toEqual(["1", "2", "3"])
  await textsOf(region(page, "Presence").locator(".payload")).toEqual(NAMES.map(() => '{"typing":false}'))
  await page.getByLabel("The last").fill("1")
  await page.keyboard.press("Enter")
  await textsOf(region(page, "Kept messages").locator(".payload")).toEqual(["3"])

  await link(page, "bob").click()
  await button(page, "Close").click()
  await button(page, "Close session").click()
  await notices(page).toContain("The session of bob was closed")
  expect((await nodes[1].api("GET", "/api/sessions")).items).toEqual([])

  // This balancer passes no WebSocket.
  await link(page, "Channels").click()
  await follow(page, nodes[0], "room.*")
  await problems(region(page, "Follow")).toContain("long numbers here may be rounded")
  await nodes[2].publish("room.1", "live")
  await textsOf(page.locator(".feed .payload")).toEqual(['"live"'])
})

test("says which node does not answer, and claims nothing about it", async () => {
  const { nodes, redis, addNode } = await clusterFor(3)
  const [first, , hung] = nodes
  await fillRoom(nodes)
  const [{ id }] = (await hung.api("GET", "/api/sessions")).items
  const page = await openConsole(browser, first)
  await textOf(figure(page, "Sessions")).toBe("3")

  const endLease = await holdLease(redis, hung)
  hung.signal("SIGSTOP")
  await health(page).toBe("2 of 3 ready")
  await problems(page).toMatch(new RegExp(`${short(hung)} is left out.*does not answer`))
  await textOf(figure(page, "Sessions")).toBe("≥ 2")
  await textOf(rowOf(page, hung)).toMatch(/No answer.*–––––$/)

  await applyLimits(page, "16mb 4mb 30")
  await notices(page).toMatch(new RegExp(`on 2 of 3 nodes.*${short(hung)} has not confirmed`))

  await link(page, "Sessions").click()
  await search(page, "cat", "room.1")
  await page.getByText("None on the nodes that answered").waitFor()
  await problems(region(page, "Sessions")).toMatch(new RegExp(`incomplete.*${short(hung)}`))
  await textOf(region(page, "Delivery")).toContain("Not found")
  expect(await page.getByText("Not connected").count()).toBe(0)
  await page.goto(`${first.url}/console#session?id=${id}`)
  await problems(region(page, "Session")).toContain("may be on a node that did not answer")

  await endLease()
  await notices(page).toContain(`${short(hung)} has stopped or lost contact`)
  await page.goBack()
  await textOf(region(page, "Delivery")).toContain(`Node ${short(hung)} was lost`)

  const later = await openConsole(browser, first)
  await health(later).toBe("1 node lost")
  await problems(later).toMatch(new RegExp(`^Node ${short(hung)} was lost at [\\d:]{8}.*not shown`))

  await link(page, "Overview").click()
  hung.signal("SIGCONT")
  await textOf(rowOf(page, hung)).toContain("Ready")
  await problems(page).toBe("")
  await health(later).toBe("Live")

  const fourth = await addNode()
  await notices(page).toMatch(new RegExp(`${short(fourth)} joined`))
})

test("a node that is cut off from Redis does not pass for the whole cluster", async () => {
  const { nodes, redis } = await clusterFor(2)
  await fillRoom(nodes)
  const page = await openConsole(browser, nodes[0])
  await textOf(figure(page, "Sessions")).toBe("2")
  await redis.stop()
  await problems(page).toContain("cut off from Redis")
  await textOf(figure(page, "Sessions")).toBe("≥ 1")
  await textOf(rowOf(page, nodes[1])).toContain("No answer")

  await redis.start()
  await textOf(figure(page, "Sessions")).toBe("2")
  await problems(page).toBe("")
})

test("works behind nginx, under a path", async () => {
  const { nodes } = await clusterFor(2, { config })
  await fillRoom(nodes)
  const nginx = await startNginx(nodes, { path: "/live" })
  onTestFinished(nginx.stop)
  const front = { ...nodes[0], url: `https://127.0.0.1:${nginx.port}/live` }
  const page = await openConsole(browser, front, "overview", { ignoreHTTPSErrors: true })
  await textOf(figure(page, "Sessions")).toBe("2")
  await applyLimits(page, "16mb 4mb 30")
  await notices(page).toContain("applied on all 2 nodes")
  await button(page, "Close the session of bob").click()
  await button(page, "Close session").click()
  await textsOf(users(page)).toEqual(["ann"])

  await link(page, "Channels").click()
  await follow(page, nodes[0], "room.*")
  await publish(page, "room.1", "9007199254740993")
  await textsOf(page.locator(".feed .payload")).toEqual(["9007199254740993"])
  await page.getByRole("link", { name: /^room\.1/ }).click()
  await region(page, "Channel").waitFor()
  await page.reload()
  await textsOf(region(page, "Kept messages").locator(".payload")).toEqual(["9007199254740993"])
  expect(page.url()).toBe(`${front.url}/console#channel?name=room.1`)
})
