// An option that the test gateway ignored would let a test pass for the wrong reason.
import { hasGrants } from "./grants.js"
import type { Grants, Rule } from "./types.js"

export function checkFields(what: string, given: object, known: string[]) {
  if (typeof given !== "object" || !given) throw new TypeError(`${what} must be an object`)
  const other = Object.keys(given).find((field) => !known.includes(field))
  if (other === undefined) return
  throw new TypeError(`the test gateway does not model "${other}" in ${what}, only ${known.join(", ")}`)
}

const isCount = (value: unknown) => Number.isSafeInteger(value) && (value as number) >= 0

export function checkRule(rule: Rule): Rule {
  checkFields("a rule", rule, ["match", "keep", "ttl"])
  const { match, keep, ttl } = rule
  if (typeof match !== "string" || !match) throw new TypeError('a rule needs a glob as "match"')
  if (!isCount(keep)) throw new RangeError(`keep is ${keep} for "${match}": it must be a whole number`)
  if (!isCount(ttl ?? 0))
    throw new RangeError(`ttl is ${ttl} for "${match}": it must be a number of milliseconds`)
  return { match, keep, ttl }
}

export function checkGrants(user: string | undefined, grants: Grants): Grants {
  checkFields("the grants", grants, ["subscribe", "publish", "presence"])
  for (const [action, globs = []] of Object.entries(grants)) {
    if (!Array.isArray(globs) || globs.some((glob) => typeof glob !== "string")) {
      throw new TypeError(`the ${action} grant must be a list of globs`)
    }
  }
  if (user === undefined && !hasGrants(grants)) {
    throw new Error("the test gateway does not model a client with neither a user nor a grant")
  }
  return JSON.parse(JSON.stringify(grants))
}
