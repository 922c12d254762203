import { expect, onTestFinished, test } from "vitest"
import { clusterFor, openSession } from "./console-kit.ts"
import { launchFirefox } from "./harness.ts"

test("in Firefox, an operator finds a user, looks at her channel, and acts", async () => {
  const { nodes } = await clusterFor(2, { config: 'channels: [{ match: "room.*", keep: 10 }]' })
  await openSession(nodes[1], "alice", { subscribe: ["room.*"], channels: ["room.1", "secret"] })
  const browser = await launchFirefox()
  onTestFinished(() => browser.close())
  const page = await browser.newPage()
  const faults = []
  page.on("pageerror", (error) => faults.push(error.message))
  await page.setViewport({ width: 1400, height: 1000 })

  const text = (selector) =>
    expect.poll(() => page.evaluate((selector) => document.querySelector(selector)?.textContent, selector))
  const click = (selector) => page.locator(selector).click()
  async function enter(selector, value) {
    await page.locator(selector).fill(value)
    await page.keyboard.press("Enter")
  }

  await page.goto(`${nodes[0].url}/console`)
  await page.waitForSelector("[name=token]:focus")
  await enter("[name=token]", nodes[0].token({ sub: "operator", admin: true }))
  await text(".chart.sessions strong").toBe("1")
  await click("button::-p-text(Edit limits)")
  await enter("[name=maxmemory-clients]", "256mb")
  await text("[role=log]").toContain("applied on all 2 nodes")

  await click("a::-p-text(Sessions)")
  await enter("[name=user]", "alice")
  await text("[aria-label=Sessions] h2").toBe("Sessions of alice")
  await click("table.sessions a")
  await text("[aria-label=Refusals]").toContain("subscribe secret")
  await click("[aria-label=Subscriptions] a")
  await enter("[aria-label=Channel] + div [name=data]", "9007199254740993")
  await text('[aria-label="Kept messages"] .payload').toBe("9007199254740993")

  await click("a::-p-text(Follow live messages)")
  await text("[aria-label=Follow] [role=status]").toBe("Following")
  await page.locator("[name=channel]").fill("room.1")
  await enter("[name=data]", "[1.0]")
  await text(".feed .payload").toBe("[1.0]")

  await click("a::-p-text(Overview)")
  await click('[aria-label="Close the session of alice"]')
  await click("dialog [type=submit]")
  await text("[role=log]").toContain("The session of alice was closed")
  await text("table.sessions a:focus").toBe("operator")
  expect(faults).toEqual([])
})
