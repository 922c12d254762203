import type { ComponentChildren } from "preact"

interface PanelProps {
  title: string
  note?: ComponentChildren
  actions?: ComponentChildren
  children: ComponentChildren
}

export function Panel({ title, note, actions, children }: PanelProps) {
  return (
    <section class="panel" aria-label={title}>
      <header>
        <div>
          <h2>{title}</h2>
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

export function Problem({ text }: { text: string | undefined }) {
  return text ? (
    <p class="problem" role="alert">
      {text}
    </p>
  ) : null
}

/** `bdi` stops a name's direction marks from reordering the text around it. */
export function User({ name }: { name: string | undefined }) {
  return name ? (
    <bdi class="user" title={name}>
      {name}
    </bdi>
  ) : (
    <i class="muted">anonymous</i>
  )
}
