import { SluiceError } from "../error.js"
import type { Kind } from "../subscription.js"
import { covers, matches } from "./glob.js"
import type { Grants } from "./types.js"

/** Who a session is. A token is this, as JSON. */
export interface Identity {
  user?: string | undefined
  grants: Grants
}

export type Action = keyof Grants

export const hasGrants = (grants: Grants) => Object.values(grants).some((globs) => globs?.length)

export function allows({ grants }: Identity, action: Action, kind: Kind, name: string) {
  const globs = [...(grants[action] ?? []), ...((action === "presence" && grants.publish) || [])]
  return globs.some((glob) => (kind === "pattern" ? covers : matches)(glob, name))
}

export function authorize(identity: Identity, action: Action, kind: Kind, name: string) {
  if (allows(identity, action, kind, name)) return
  const quoted = JSON.stringify(name)
  const target = kind === "pattern" ? `all that the pattern ${quoted} can match` : quoted
  throw new SluiceError(
    "forbidden",
    identity.user
      ? `the token does not grant ${action} on ${target}`
      : `without a token there is no grant to ${action} on ${quoted}`,
  )
}
