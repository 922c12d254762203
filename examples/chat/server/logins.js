// Cookie logins. Your application has its own; all that Sluice needs of them is the user's name.
import { randomBytes, randomUUID, scrypt, timingSafeEqual } from "node:crypto"
import { promisify } from "node:util"
import { deleteCookie, getCookie, setCookie } from "hono/cookie"
import { HTTPException } from "hono/http-exception"

const COOKIE = "chat-login"

export function createLogins({ secure }) {
  const accounts = new Map()
  const logins = new Map()

  return {
    exists: (user) => accounts.has(user),

    /** The first login with a name makes its account. */
    async logIn(c, user, password) {
      const salt = accounts.get(user)?.salt ?? randomBytes(16)
      const hash = await promisify(scrypt)(password, salt, 32)
      if (!accounts.has(user)) accounts.set(user, { salt, hash })
      if (!timingSafeEqual(hash, accounts.get(user).hash)) {
        throw new HTTPException(401, { message: "That name has another password." })
      }
      const secret = randomBytes(32).toString("base64url")
      // Scripts can read a token, so its `sid` is not the cookie's secret.
      logins.set(secret, { user, sid: randomUUID() })
      setCookie(c, COOKIE, secret, { httpOnly: true, sameSite: "Lax", secure })
    },

    logOut: (c) => logins.delete(deleteCookie(c, COOKIE)),

    /** Middleware that sets `c.var.login`, or refuses. */
    required(c, next) {
      c.set("login", logins.get(getCookie(c, COOKIE)))
      return c.var.login ? next() : c.text("Log in first.", 401)
    },
  }
}
