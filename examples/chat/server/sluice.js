// All that the backend says to the gateway, and how it knows the gateway's calls.
import { HTTPException } from "hono/http-exception"
import { sign } from "hono/jwt"
import { Webhook } from "standardwebhooks"

const TOKEN_SECONDS = 15 * 60

export function createSluice({ gatewayUrl, jwtSecret, hookSecret }) {
  const hooks = new Webhook(hookSecret)

  function signToken(claims) {
    const iat = Math.floor(Date.now() / 1000)
    return sign({ ...claims, iat, exp: iat + TOKEN_SECONDS }, jwtSecret, "HS256")
  }

  async function call(path, body, sluice) {
    const response = await fetch(`${gatewayUrl}/api/${path}`, {
      method: "POST",
      headers: { authorization: `Bearer ${await signToken({ sluice })}` },
      body: JSON.stringify(body),
      signal: AbortSignal.timeout(10_000),
    })
    const text = await response.text()
    if (!response.ok) throw new Error(`the gateway answered ${path} with ${response.status}: ${text}`)
  }

  return {
    /** The token names no room. `presence` lets a user appear online, and not publish to everyone. */
    tokenFor: ({ user, sid }) =>
      signToken({ sub: user, sid, sluice: { subscribe: ["online", `user.${user}`], presence: ["online"] } }),

    publish: (message) => call("publish", message, { backend: true, publish: ["room.*", "user.*"] }),
    recheck: (user, channel) => call("recheck", { sub: user, channel }, { backend: true }),
    revoke: ({ user, sid }) => call("revoke", { sub: user, sid }, { admin: true }),

    /** Gives the body of a call from the gateway. The signature covers the bytes as they were sent. */
    async verify(request) {
      const body = await request.text()
      try {
        return hooks.verify(body, request.header())
      } catch {
        throw new HTTPException(401, { message: "The signature is wrong." })
      }
    },
  }
}
