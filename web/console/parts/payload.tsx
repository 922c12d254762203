import type { Sourced } from "../data/types.ts"
import { plural } from "../format.ts"
import { User } from "./names.tsx"

const SHOWN_CHARACTERS = 2000

export function Payload({ source }: { source: string }) {
  const omitted = source.length - SHOWN_CHARACTERS
  return (
    <p class="payload">
      <bdi class="mono" dir="ltr">
        {source.slice(0, SHOWN_CHARACTERS)}
      </bdi>
      {omitted > 0 && <i class="muted"> and {plural(omitted, "more character")}</i>}
    </p>
  )
}

/** What a message says of itself, beside its channel and its payload. */
export function MessageTags({ message: { encoding, deleted, from, anonymous } }: { message: Sourced }) {
  return (
    <>
      {encoding && <span class="badge">{encoding}</span>}
      {deleted && <span class="badge warn">deleted</span>}
      {(from || anonymous) && <User name={from} anonymous={anonymous} />}
    </>
  )
}
