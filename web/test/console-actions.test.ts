// Each action happens once, and says what came of it.
import { afterAll, expect, test } from "vitest"
import {
  applyLimits,
  balancerFor,
  button,
  gatewayFor,
  health,
  link,
  notices,
  openConsole,
  openSession,
  problems,
  publish,
  region,
  textOf,
  textsOf,
  users,
} from "./console-kit.ts"
import { launchChromium } from "./harness.ts"

const browser = await launchChromium()
afterAll(() => browser.close())

const limits = async (gateway) => (await gateway.api("GET", "/api/limits"))["client-output-buffer-limit"]

/** Holds the page's next PATCH back, until the function that this gives is called. */
async function holdEdit(page) {
  let release = null
  const released = new Promise((resolve) => (release = resolve))
  await page.route("**/api/limits*", (route) => released.then(() => route.continue()), { times: 1 })
  return release
}

test("a double click or a held Enter publishes once, however soon the answer comes", async () => {
  const gateway = await gatewayFor()
  const page = await openConsole(browser, gateway, "channels")
  await publish(page, "first", "1")
  await notices(page).toContain("Published on first")
  await page.mouse.down({ clickCount: 2 })
  await page.mouse.up({ clickCount: 2 })

  await page.getByLabel("Channel", { exact: true }).fill("second")
  await page.keyboard.down("Enter")
  await notices(page).toContain("Published on second")
  await page.keyboard.down("Enter")
  await page.keyboard.up("Enter")

  await page.getByLabel("Channel", { exact: true }).fill("third")
  await button(page, "Publish").dblclick()
  await notices(page).toContain("Published on third")
  expect((await gateway.api("GET", "/api/stats")).messagesIn).toBe(3)
})

test("says whether a session was closed, or had already ended", async () => {
  const gateway = await gatewayFor()
  for (const user of ["alice", "bob"]) await openSession(gateway, user)
  const page = await openConsole(browser, gateway)
  await button(page, "Close the session of alice").click()
  await button(page, "Close session").click()
  await notices(page).toContain("The session of alice was closed")

  await button(page, "Close the session of bob").click()
  await gateway.api("POST", "/api/revoke", { sub: "bob" })
  await textsOf(users(page)).toEqual([])
  await button(page, "Close session").click()
  await notices(page).toContain("the session of bob had already ended")
})

test("tells what became of limits whose dialog was closed while they were on their way", async () => {
  const gateway = await gatewayFor()
  const page = await openConsole(browser, gateway)
  for (const [value, outcome] of [
    ["16mb lots 30", /Applying the limits failed.*lots/],
    ["16mb 4mb 30", /The limits were applied/],
  ]) {
    const release = await holdEdit(page)
    await applyLimits(page, value)
    await page.getByText("can no longer be cancelled").waitFor()
    expect(await button(page, "Cancel").count()).toBe(0)
    await page.keyboard.press("Escape")
    await notices(page).toContain("goes on")
    release()
    await notices(page).toMatch(outcome)
  }
  expect(await limits(gateway)).toBe("16mb 4mb 30")
})

test("asks before it applies limits that look like a slip", async () => {
  const gateway = await gatewayFor()
  const page = await openConsole(browser, gateway)
  const before = await limits(gateway)
  await applyLimits(page, "32 8 60")
  await problems(page).toContain("The hard limit is only 32 B")

  // An answer holds for the values that were asked about.
  await page.getByLabel("client-output-buffer-limit").fill("8mb 32mb 60")
  await button(page, "Apply").dblclick()
  await problems(page).toContain("The soft limit is not below the hard one")
  expect(await limits(gateway)).toBe(before)

  await button(page, "Apply anyway").click()
  await notices(page).toContain("The limits were applied")
  expect(await limits(gateway)).toBe("8mb 32mb 60")
})

test("names a proxy that rewrites Host as the cause, and stays signed in", async () => {
  const gateway = await gatewayFor()
  const page = await openConsole(browser, await balancerFor([gateway], { rewriteHost: true }))
  await applyLimits(page, "16mb 4mb 30")
  await problems(page.getByRole("dialog")).toMatch(/allowed-origins.*Host header/)
  await button(page, "Cancel").click()
  await link(page, "Channels").click()
  await publish(page, "room.1", "1")
  await problems(page).toMatch(/allowed-origins.*Host header/)
  expect(await button(page, "Sign out").count()).toBe(1)
})

test("an outage is blamed on what answered, and its errors end with it", async () => {
  const gateway = await gatewayFor()
  const page = await openConsole(browser, await balancerFor([gateway]), "channels")
  await gateway.stop()
  await problems(page).toContain("A proxy answered in the gateway's place: 502")
  await publish(page, "room.1", "1")
  await notices(page).toContain("Publishing may or may not have worked")

  await gateway.start()
  await health(page).toBe("Live")
  await problems(page).toBe("")
  await publish(page, "room.1", "1")
  await notices(page).toContain("Published on room.1")
  await notices(page).not.toContain("may or may not")
})

test("a restart or a reload leaves a lasting notice that edited limits are gone", async () => {
  const gateway = await gatewayFor()
  const page = await openConsole(browser, gateway)
  await applyLimits(page, "16mb 4mb 30")
  await page.getByText("limits edited").waitFor()
  gateway.signal("SIGHUP")
  await notices(page).toContain("has the limits of its settings again")

  await gateway.restart()
  await notices(page).toMatch(/The gateway restarted.*edited limits are gone/)
  await health(page).toBe("Live")
  await link(page, "Sessions").click()
  await page.getByText("Nobody is connected").waitFor()
  await notices(page).toContain("The gateway restarted")
  await button(page, "Dismiss").click()
  await notices(page).toBe("")
})

test("a gateway that hangs or drains is not called live", async () => {
  const gateway = await gatewayFor("--drain", "10m")
  const page = await openConsole(browser, gateway, "channels?follow=*")
  const following = textOf(region(page, "Follow").getByRole("status"))
  await following.toBe("Following")
  gateway.signal("SIGSTOP")
  await health(page).toBe("Offline")
  await following.not.toBe("Following")
  gateway.signal("SIGCONT")
  await health(page).toBe("Live")

  // A drain closes a session every 50 ms at the slowest, so these make it last half a minute.
  await Promise.all(Array.from({ length: 600 }, (_, index) => openSession(gateway, `user-${index}`)))
  gateway.signal("SIGTERM")
  await health(page).toBe("Draining")
  await notices(page).toMatch(/began to drain.*edited limits/)
  await gateway.stop()
  await health(page).toBe("Offline")
  await notices(page).toContain("began to drain")
})
