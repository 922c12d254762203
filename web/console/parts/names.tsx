import { findMember, nodeName, useCluster } from "../data/cluster.ts"

/** Characters that leave no mark: controls, unusual spaces, and a space at either end or beside another. */
const UNSEEN = /([\p{Cc}\p{Cf}]|[^\S ]|^ | $| (?= )|(?<= ) )/u

const codePoint = (character: string) =>
  `U+${character.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0")}`

/** A name, whole and exact. `bdi` stops its direction marks from reordering the text around it. */
export function Name({ text, class: style = "mono" }: { text: string; class?: string }) {
  // The style sheet draws the signs, so that a copy of the name is still the name.
  const mark = (character: string) => (
    <span class="unseen" data-sign={character === " " ? "␣" : codePoint(character)}>
      {character}
    </span>
  )
  return (
    <bdi class={`name ${style}`}>{text.split(UNSEEN).map((part, at) => (at % 2 ? mark(part) : part))}</bdi>
  )
}

/** A token need not name a user, so having no name is not the same as having no token. */
export function User({ name, anonymous }: { name: string | undefined; anonymous?: boolean | undefined }) {
  return name ? <Name text={name} class="user" /> : <i class="muted">{anonymous ? "anonymous" : "no name"}</i>
}

export function NodeName({ id }: { id: string }) {
  return (
    <bdi class="name" title={id}>
      {nodeName(findMember(useCluster(), id) ?? { id })}
    </bdi>
  )
}
