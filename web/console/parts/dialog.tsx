import type { ComponentChildren } from "preact"
import { useLayoutEffect, useRef } from "preact/hooks"
import { useSubmit } from "../data/submit.ts"
import { Problem } from "./panel.tsx"

interface DialogProps {
  title: string
  confirm: string
  danger?: boolean
  /** The dialog closes when it resolves, and shows the reason when it rejects. */
  onConfirm: Parameters<typeof useSubmit>[0]
  onClose: () => void
  children: ComponentChildren
}

/** A modal form, open for as long as it is rendered. */
export function Dialog({ title, confirm, danger, onConfirm, onClose, children }: DialogProps) {
  const dialog = useRef<HTMLDialogElement>(null)
  // Closing the element, rather than only removing it, gives the focus back to what opened it.
  const close = () => dialog.current?.close()
  const { onSubmit, busy, error } = useSubmit((field) => onConfirm(field).then(close))
  useLayoutEffect(() => dialog.current?.showModal(), [])

  return (
    <dialog ref={dialog} aria-label={title} onClose={onClose}>
      <form class="stack" onSubmit={onSubmit}>
        <h2>{title}</h2>
        {children}
        <Problem text={error} />
        <div class="actions">
          <button type="button" onClick={close}>
            Cancel
          </button>
          <button type="submit" class={danger ? "primary bad" : "primary"} aria-disabled={busy}>
            {confirm}
          </button>
        </div>
      </form>
    </dialog>
  )
}
