// Redis's globs, as the gateway's hub/glob reads them. They match bytes, and none is invalid.

/** A star, a question mark, a class, an escaped byte or a plain one. An unclosed class runs to the end. */
const TOKEN = /\[\^?(?:\\.|[^\]]-.|[^\]])*\]?|\\?./gs
const MEMBER = /\\(.)|([^\]])-(.)|([^\]])/gs

/** One character for each byte of the UTF-8. */
export const toBytes = (text: string) =>
  Array.from(new TextEncoder().encode(text), (byte) => String.fromCharCode(byte)).join("")

const tokensOf = (glob: string): string[] => toBytes(glob).match(TOKEN) ?? []

/** The byte that a token stands for, if it stands for only one. */
const literalOf = (token = "*") => (/^[*?[]/.test(token) ? undefined : token.at(-1))

/** Redis compares C chars, so the bytes from 0x80 up sort below zero. */
const rank = (byte = "") => (byte.charCodeAt(0) << 24) >> 24

function accepts(token: string, byte: string) {
  if (token[0] !== "[") return token === "?" || literalOf(token) === byte
  const negated = token[1] === "^"
  const members = [...token.slice(negated ? 2 : 1).matchAll(MEMBER)]
  const found = members.some(([, escaped, from, to, plain]) => {
    const ends = [rank(escaped ?? from ?? plain), rank(escaped ?? to ?? plain)]
    return Math.min(...ends) <= rank(byte) && rank(byte) <= Math.max(...ends)
  })
  return found !== negated
}

export function matches(glob: string, name: string) {
  const bytes = toBytes(name)
  // Whether the tokens so far can match the first so many bytes.
  let reached = Array.from({ length: bytes.length + 1 }, (_, length) => length === 0)
  for (const token of tokensOf(glob)) {
    const before = reached
    const first = before.indexOf(true)
    if (first < 0) return false
    reached = before.map((_, length) =>
      token === "*" ? length >= first : !!before[length - 1] && accepts(token, bytes.charAt(length - 1)),
    )
  }
  return !!reached.at(-1)
}

/** Whether a pattern is the grant's own text, or lies inside a grant of the form `literal*`. */
export function covers(grant: string, pattern: string) {
  const [granted, asked] = [tokensOf(grant), tokensOf(pattern)]
  const star = granted.indexOf("*")
  const agrees = (token: string, place: number) =>
    place < star ? literalOf(token) && literalOf(token) === literalOf(asked[place]) : token === "*"
  return grant === pattern || (star >= 0 && granted.every(agrees))
}
