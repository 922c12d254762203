import { useEffect, useRef, useState } from "preact/hooks"
import { isUncertain, messageOf } from "./api.ts"
import { type Notice, useNotify } from "./notices.ts"

export type Fields = (name: string) => string
export type Outcome = Omit<Notice, "subject">

export interface Action {
  /** What it does, as a sentence begins: "Closing the session". */
  doing: string
  /** Resolves to what happened, or to nothing if the form needs more from the user. */
  run(field: Fields): Promise<Outcome | undefined>
}

/**
 * Runs a form's action, one at a time, and sees that its outcome is told even if the form has gone by then.
 * A refusal is kept as `error`, to show beside the fields. `submit` resolves to whether the form is done with.
 */
export function useAction({ doing, run }: Action) {
  const notify = useNotify()
  const [busy, setBusy] = useState(false)
  const [error, setError] = useState("")
  const form = useRef({ busy: false, gone: false }).current
  const tell = (outcome: Outcome) => notify({ subject: doing, ...outcome })

  useEffect(
    () => () => {
      form.gone = true
      if (form.busy)
        notify({ subject: doing, level: "warn", text: `${doing} was already under way, and goes on.` })
    },
    [form, doing, notify],
  )

  function failed(error: unknown): Outcome | undefined {
    if (isUncertain(error))
      return { level: "warn", text: `${doing} may or may not have worked: ${messageOf(error)}` }
    if (form.gone) return { level: "bad", text: `${doing} failed: ${messageOf(error)}` }
    setError(messageOf(error))
    return undefined
  }

  async function submit(field: Fields) {
    if (form.busy) return false
    form.busy = true
    setBusy(true)
    setError("")
    const outcome = await run(field).catch(failed)
    form.busy = false
    setBusy(false)
    if (outcome) tell(outcome)
    return !!outcome
  }

  return { submit, busy, error }
}
