import type { ComponentChildren } from "preact"

interface PanelProps {
  title: string
  /** Shown in place of the title, which still names the region. */
  heading?: ComponentChildren
  note?: ComponentChildren
  actions?: ComponentChildren
  children?: ComponentChildren
}

export function Panel({ title, heading = title, note, actions, children }: PanelProps) {
  return (
    <section class="panel" aria-label={title} tabIndex={-1}>
      <header>
        <div>
          <h2>{heading}</h2>
          {note && <p class="note">{note}</p>}
        </div>
        {actions && <div class="actions">{actions}</div>}
      </header>
      {children}
    </section>
  )
}

/** Stands in for an empty list, and says what would fill it. */
export function Empty({ title, children }: { title: string; children: ComponentChildren }) {
  return (
    <div class="empty">
      <strong>{title}</strong>
      <p>{children}</p>
    </div>
  )
}

/** Something that is wrong now. */
export function Problem({ text, level = "bad" }: { text: ComponentChildren; level?: "bad" | "warn" }) {
  return text ? (
    <p class={`problem ${level}`} role="alert">
      {text}
    </p>
  ) : null
}
