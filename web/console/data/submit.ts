import { useState } from "preact/hooks"
import { messageOf } from "./api.ts"

/** Makes a form's submit handler from a job, which runs once at a time and whose failure is kept to show. */
export function useSubmit(job: (field: (name: string) => string) => Promise<void>) {
  const [busy, setBusy] = useState(false)
  const [error, setError] = useState("")

  async function onSubmit(event: SubmitEvent) {
    event.preventDefault()
    if (busy) return
    const form = new FormData(event.currentTarget as HTMLFormElement)
    setBusy(true)
    setError("")
    await job((name) => String(form.get(name))).catch((error) => setError(messageOf(error)))
    setBusy(false)
  }

  return { onSubmit, busy, error }
}
