import { createServer, request } from "node:http"
import { afterAll, expect, onTestFinished, test } from "vitest"
import {
  button,
  figure,
  fillBacklog,
  gatewayFor,
  health,
  link,
  MARKUP,
  openConsole,
  openPage,
  openSession,
  problems,
  region,
  signIn,
  textOf,
  textsOf,
  users,
} from "./console-kit.ts"
import { launchChromium, listen } from "./harness.ts"

const MB = 2 ** 20

const browser = await launchChromium()
afterAll(() => browser.close())

test("asks for an admin token, keeps it over a reload, and asks again once it is refused", async () => {
  const gateway = await gatewayFor()
  const page = await openPage(browser, `${gateway.url}/console`)
  expect(await page.getByRole("alert").count()).toBe(0)

  await signIn(page, "tökén")
  await problems(page).toContain("only letters")
  await signIn(page, gateway.token({ subscribe: ["*"] }))
  await problems(page).toContain("admin")

  const token = gateway.token({ sub: "operator", admin: true })
  await signIn(page, `Bearer ${token.slice(0, 80)} ${token.slice(80)} `)
  await page.getByText("Nobody is connected").waitFor()
  await page.reload()
  await button(page, "Sign out").click()
  await page.getByLabel("Admin token").waitFor()
  expect(await page.evaluate(() => sessionStorage.length + localStorage.length)).toBe(0)

  await signIn(page, token)
  await page.getByText("No drops").waitFor()
  await gateway.api("POST", "/api/revoke", { sub: "operator" })
  await problems(page).toContain("Signed out")
  expect(await page.evaluate(() => sessionStorage.length)).toBe(0)
})

test("needs no token under --dev, works under a path prefix, and has a strict policy", async () => {
  const gateway = await gatewayFor("--dev")
  const outside = []
  const mount = createServer((incoming, outgoing) => {
    if (!incoming.url.startsWith("/live/")) return outgoing.end(String(outside.push(incoming.url)))
    request(gateway.url + incoming.url.slice("/live".length), (answer) => {
      answer.pipe(outgoing.writeHead(answer.statusCode, answer.headers))
    })
      .on("error", () => outgoing.destroy())
      .end()
  })
  onTestFinished(() => void mount.close())
  const port = await listen(mount)
  const page = await openPage(browser, `http://127.0.0.1:${port}/live/console`)

  await textOf(figure(page, "Sessions")).toBe("0")
  expect(await page.getByRole("link", { name: "chat demo" }).evaluate((link) => link.pathname)).toBe(
    "/live/demos/chat",
  )
  expect(await button(page, "Sign out").count()).toBe(0)
  expect(outside).toEqual([])

  await page.getByRole("link", { name: "Channels" }).click()
  await page.getByLabel("Pattern", { exact: true }).fill("*")
  const [socket] = await Promise.all([page.waitForEvent("websocket"), page.keyboard.press("Enter")])
  expect(socket.url()).toBe(`ws://127.0.0.1:${port}/live/ws`)

  const policy = (await fetch(`${gateway.url}/console`)).headers.get("content-security-policy")
  expect(policy).toContain("default-src 'none'")
  expect(policy).not.toMatch(/unsafe|\*|http/)
})

test("charts sessions and message rates, and carries on over a restart", async () => {
  const gateway = await gatewayFor()
  const page = await openConsole(browser, gateway)
  for (const user of ["alice", "bob"]) (await openSession(gateway, user, { channels: ["news"] })).resume()
  await textOf(figure(page, "Sessions")).toBe("2")

  for (const name of ["Messages in", "Messages out"]) {
    const afterBurst = async () => {
      await gateway.api("POST", "/api/publish", Array(20).fill({ channel: "news", data: 1 }))
      return figure(page, name).textContent()
    }
    await expect.poll(afterBurst).toMatch(/^[1-9]/)
  }
  // Only the series has colour; the axes are grey.
  const hasLine = (canvas) => {
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height)
    return data.some((red, at) => at % 4 === 0 && data[at + 3] > 200 && data[at + 2] - red > 100)
  }
  await expect.poll(() => region(page, "Sessions").locator("canvas").evaluate(hasLine)).toBe(true)

  await gateway.stop()
  await health(page).toBe("Offline")
  await textOf(figure(page, "Sessions")).toBe("–")
  await gateway.start()
  await textOf(figure(page, "Messages in")).toBe("0")
  await expect.poll(() => page.getByRole("alert").count()).toBe(0)
})

test("draws backlogs against the limits, edits the limits, and lists the drops", async () => {
  const gateway = await gatewayFor("--client-output-buffer-limit", "8mb 2mb 600")
  await openSession(gateway, "fine")
  for (const [user, bytes] of [
    [MARKUP, 7 * MB],
    ["slow", 3 * MB],
  ]) {
    await openSession(gateway, user, { channels: [user] })
    await fillBacklog(gateway, user, user, bytes)
  }
  const page = await openConsole(browser, gateway)
  await textsOf(users(page)).toEqual([MARKUP, "slow", "fine"])

  const slow = page.getByRole("row", { name: /^slow/ })
  await textOf(slow).toMatch(/over soft for \d+ of 600 s/)
  const [bar, fill, soft, hard] = await Promise.all(
    [".bar", ".fill", ".soft", ".hard"].map((part) => slow.locator(part).boundingBox()),
  )
  const { queuedBytes } = (await gateway.api("GET", "/api/sessions")).items[1]
  expect(fill.width / bar.width).toBeCloseTo(queuedBytes / (8 * MB), 1)
  expect((soft.x - bar.x) / bar.width).toBeCloseTo(2 / 8, 1)
  expect((hard.x - bar.x) / bar.width).toBeCloseTo(1, 1)

  await fillBacklog(gateway, MARKUP, MARKUP, Infinity)
  await button(page, "Edit limits").click()
  const setting = page.getByLabel("client-output-buffer-limit")
  expect(await setting.inputValue()).toBe("8mb 2mb 600")
  await setting.fill("8mb lots 0")
  await button(page, "Apply").click()
  await problems(page).toContain("lots")
  await setting.fill("8mb 1mb 0")
  await button(page, "Apply").click()

  await page.getByText("Soft limit 1 MB for 0 s").waitFor()
  await textsOf(region(page, "Recent drops").getByRole("listitem")).toEqual([
    expect.stringMatching(/^slow.*Stayed over the soft limit, with [\d.]+ MB queued$/),
    expect.stringMatching(/^<img src=x.*Reached the hard limit, with 8[\d.]* MB queued$/),
  ])
  await textsOf(users(page)).toEqual(["fine"])
  expect(await page.locator("main img").count()).toBe(0)
})

test("charts the memory that the limit binds, in which a message for many readers counts once", async () => {
  const gateway = await gatewayFor("--client-output-buffer-limit", "32mb 0 0")
  for (let reader = 0; reader < 40; reader++)
    await openSession(gateway, `reader-${reader}`, { channels: ["news"] })
  await fillBacklog(gateway, "reader-0", "news", 19 * MB)
  expect((await gateway.api("GET", "/api/stats")).queuedBytes).toBeGreaterThan(512 * MB)

  const page = await openConsole(browser, gateway)
  await textOf(region(page, "Client memory").locator("p")).toMatch(/^(19|2\d)(\.\d)? MBlimit 512 MB$/)
})

test("pages through all sessions, and fits a phone in the dark", async () => {
  const gateway = await gatewayFor()
  const names = Array.from({ length: 130 }, (_, index) => `${"long-name-".repeat(10)}${index}`)
  await Promise.all(names.map((name) => openSession(gateway, name, { channels: [name] })))
  const phone = { viewport: { width: 320, height: 740 }, colorScheme: "dark", hasTouch: true }
  const page = await openConsole(browser, gateway, "sessions", phone)

  await expect.poll(() => users(page).count()).toBe(100)
  const first = await users(page).allTextContents()
  await button(page, "Next").click()
  await expect.poll(() => users(page).count()).toBe(30)
  expect([...first, ...(await users(page).allTextContents())].sort()).toEqual(names.sort())
  await button(page, "Previous").click()
  await textsOf(users(page)).toEqual(first)

  for (const [view, item] of [
    [users(page).first(), ".facts"],
    [page.locator(".names a"), ".inline"],
    [link(page, "Sessions"), "tbody tr"],
    [link(page, "Channels"), ".names li"],
    [link(page, "Overview"), "canvas"],
  ]) {
    await view.click()
    await page.locator(item).first().waitFor()
    const rightmost = (controls) =>
      Math.max(...controls.map((control) => control.getBoundingClientRect().right))
    expect(
      await page.locator("button, input, a, canvas, .panel, .name").evaluateAll(rightmost),
      item,
    ).toBeLessThanOrEqual(320)
  }
  const background = () =>
    page.evaluate(() => getComputedStyle(document.body).backgroundColor.match(/\d+/g).map(Number))
  expect(Math.max(...(await background()))).toBeLessThan(50)
  await page.emulateMedia({ colorScheme: "light" })
  expect(Math.min(...(await background()))).toBeGreaterThan(200)
})
