import type { ComponentChildren } from "preact"
import { useLayoutEffect, useRef } from "preact/hooks"
import { type Action, useAction } from "../data/action.ts"
import { Form } from "./form.tsx"
import { Problem } from "./panel.tsx"

interface DialogProps {
  title: string
  confirm: string
  danger?: boolean
  action: Action
  onInput?: () => void
  onClose: () => void
  children: ComponentChildren
}

/** A modal form, open for as long as it is rendered. It closes once its action has an outcome. */
export function Dialog({ title, confirm, danger, action, onInput, onClose, children }: DialogProps) {
  const dialog = useRef<HTMLDialogElement>(null)
  // Closing the element, rather than only removing it, gives the focus back to what opened it.
  const close = () => dialog.current?.close()
  const { submit, busy, error } = useAction(action)
  useLayoutEffect(() => dialog.current?.showModal(), [])

  return (
    <dialog ref={dialog} aria-label={title} onClose={onClose}>
      <Form class="stack" onSubmit={async (field) => (await submit(field)) && close()} onInput={onInput}>
        <h2>{title}</h2>
        {children}
        <Problem text={error} />
        {busy && (
          <p class="note" role="status">
            {action.doing}. It can no longer be cancelled.
          </p>
        )}
        <div class="actions">
          <button type="button" onClick={close}>
            {busy ? "Hide" : "Cancel"}
          </button>
          <button type="submit" class={danger ? "primary bad" : "primary"} aria-disabled={busy}>
            {confirm}
          </button>
        </div>
      </Form>
    </dialog>
  )
}
