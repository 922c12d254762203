// JSON.parse rounds 9007199254740993, reorders keys and drops repeated ones, so payloads are shown from their text.

/** The fields that hold what users sent: a message's data, and a presence entry's state. */
const PAYLOAD_KEYS = ['"data"', '"state"']

/**
 * In JSON text, gives each object that lies `depth` brackets deep a `source` in place of its payload:
 * `[{"data":1.0}]` at depth 2 becomes `[{"source":"1.0"}]`.
 */
export function withSources(json: string, depth: number): string {
  let result = ""
  let copied = 0
  let level = 0
  let stringStart = 0
  /** Where the value of the payload that is being passed begins, or 0. */
  let payload = 0

  for (let at = 0; at < json.length; at++) {
    const character = json[at]
    if (character === '"') {
      stringStart = at++
      while (at < json.length && json[at] !== '"') at += json[at] === "\\" ? 2 : 1
    } else if (level === depth && character === ":" && PAYLOAD_KEYS.includes(json.slice(stringStart, at))) {
      result += json.slice(copied, stringStart)
      payload = at + 1
    } else if (level === depth && payload > 0 && (character === "," || character === "}")) {
      result += `"source":${JSON.stringify(json.slice(payload, at))}`
      copied = at
      payload = 0
    }
    if (character === "{" || character === "[") level++
    if (character === "}" || character === "]") level--
  }
  return result + json.slice(copied)
}
