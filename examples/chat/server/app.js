// The backend's routes. Its data is the truth about who is in which room; the gateway asks, and stores none of it.
import { randomUUID } from "node:crypto"
import { serveStatic } from "@hono/node-server/serve-static"
import { Hono } from "hono"
import { bodyLimit } from "hono/body-limit"
import { HTTPException } from "hono/http-exception"
import { secureHeaders } from "hono/secure-headers"
import { createLogins } from "./logins.js"
import { createSluice } from "./sluice.js"

const HISTORY = 200

/** A user's name goes into a grant, so it must hold none of a glob's characters. */
const FIELDS = {
  user: [/^[a-z0-9_-]{1,20}$/, "A name is 1 to 20 lower-case letters, digits, _ or -."],
  password: [/^.{8,200}$/, "A password is 8 to 200 characters."],
  title: [/^\S.{0,39}$/, "A room's name is 1 to 40 characters."],
  text: [/^\S.{0,1999}$/s, "A message is 1 to 2,000 characters."],
  key: [/^[\w-]{1,64}$/, "A message's key is 1 to 64 letters, digits, _ or -."],
}

function refuse(status, message) {
  throw new HTTPException(status, { message })
}

async function field(c, name) {
  const value = (await c.req.json().catch(() => {}))?.[name]
  const [shape, rule] = FIELDS[name]
  return typeof value === "string" && shape.test(value) ? value : refuse(400, rule)
}

export function createApp(settings) {
  const { origin } = settings
  const socketUrl = `${settings.gatewayUrl.replace(/^http/, "ws")}/ws`
  const sluice = createSluice(settings)
  const logins = createLogins({ secure: origin.startsWith("https:") })
  /** By channel. This stands in for your database. */
  const rooms = new Map()
  let lastMessageId = 0

  const isMember = (user, channel) => rooms.get(channel)?.members.has(user)

  function roomOf(c) {
    const channel = c.req.param("channel")
    return isMember(c.var.login.user, channel) ? rooms.get(channel) : refuse(404, "You are not in that room.")
  }

  function savedOnly(error) {
    console.error(error)
    refuse(502, "That is saved, but the gateway could not be told, so open pages may not show it.")
  }

  /** Has these users' pages fetch their rooms again. */
  const wake = (users) =>
    sluice.publish({ channels: [...new Set(users)].map((user) => `user.${user}`), data: {} }).catch(savedOnly)

  /** Call it after the change is saved. Once `recheck` has answered, a kicked user hears nothing more. */
  async function membershipChanged(room, user) {
    await sluice.recheck(user, room.channel).catch(savedOnly)
    await wake([user, ...room.members])
  }

  const app = new Hono()
  const contentSecurityPolicy = { defaultSrc: ["'self'"], connectSrc: ["'self'", socketUrl] }
  app.use(secureHeaders({ contentSecurityPolicy }), bodyLimit({ maxSize: 1 << 20 }))

  app.post("/hooks/authorize", async (c) => {
    const { user, channels } = await sluice.verify(c.req)
    const allowed = channels.filter((channel) => isMember(user, channel))
    // Typing needs `presence`. Nobody gets `publish`, so every message in a room is one that we have stored.
    return c.json({ subscribe: allowed, presence: allowed })
  })

  app.post("/hooks/presence", async (c) => {
    const { events } = await sluice.verify(c.req)
    for (const { type, user } of events) {
      if (type === "joined") console.log(`${user} is online`)
      if (type === "left") console.log(`${user} has gone`)
    }
    return c.body(null, 204)
  })

  // Against CSRF: a browser says which site a request comes from, and a page cannot change that.
  app.use("/api/*", (c, next) => {
    c.header("cache-control", "no-store")
    return c.req.method === "GET" || c.req.header("origin") === origin
      ? next()
      : refuse(403, `Use ${origin}.`)
  })

  app.post("/api/login", async (c) => {
    await logins.logIn(c, await field(c, "user"), await field(c, "password"))
    return c.json({})
  })

  app.use("/api/*", logins.required)

  app.get("/api/me", (c) => c.json({ user: c.var.login.user, socketUrl }))
  app.get("/api/token", async (c) => c.json(await sluice.tokenFor(c.var.login)))

  app.post("/api/logout", async (c) => {
    logins.logOut(c)
    // This browser's other tabs, and not the user's other devices.
    await sluice.revoke(c.var.login).catch(savedOnly)
    return c.json({})
  })

  app.get("/api/rooms", (c) => {
    const own = [...rooms.values()].filter(({ members }) => members.has(c.var.login.user))
    return c.json(
      own.map(({ channel, title, owner, members }) => ({ channel, title, owner, members: [...members] })),
    )
  })

  app.post("/api/rooms", async (c) => {
    const owner = c.var.login.user
    const channel = `room.${randomUUID()}`
    rooms.set(channel, {
      channel,
      title: await field(c, "title"),
      owner,
      members: new Set([owner]),
      messages: [],
    })
    await wake([owner])
    return c.json({ channel })
  })

  app.post("/api/rooms/:channel/invite", async (c) => {
    const user = await field(c, "user")
    const room = roomOf(c)
    if (!logins.exists(user)) refuse(404, `Nobody is called ${user}.`)
    room.members.add(user)
    await membershipChanged(room, user)
    return c.json({})
  })

  app.post("/api/rooms/:channel/kick", async (c) => {
    const user = await field(c, "user")
    const room = roomOf(c)
    if (c.var.login.user !== room.owner || user === room.owner) refuse(403, "Only the owner removes others.")
    room.members.delete(user)
    await membershipChanged(room, user)
    return c.json({})
  })

  app.get("/api/rooms/:channel/messages", (c) => c.json(roomOf(c).messages))

  app.post("/api/rooms/:channel/messages", async (c) => {
    const [text, key, user] = [await field(c, "text"), await field(c, "key"), c.var.login.user]
    const { channel, messages } = roomOf(c)
    // A page that got no answer sends the same key again.
    const stored = messages.find((message) => message.key === key && message.user === user)
    const message = stored ?? { id: ++lastMessageId, key, user, text, time: Date.now() }
    if (!stored && messages.push(message) > HISTORY) messages.shift()
    // The sender's tab has the message from this reply. It is saved, so a failure must not make them send it again.
    await sluice.publish({ channel, data: message, exclude: c.req.query("session") }).catch(console.error)
    return c.json(message)
  })

  app.use(serveStatic({ root: "dist" }))
  return app
}
