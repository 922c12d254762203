import type { ComponentChildren } from "preact"
import { Name } from "./names.tsx"

/** A row in a list of channels and patterns. */
export function NameRow({
  name,
  href,
  children,
}: {
  name: string
  href: string
  children: ComponentChildren
}) {
  return (
    <li>
      <a href={href}>
        <Name text={name} />
        {children}
      </a>
    </li>
  )
}
