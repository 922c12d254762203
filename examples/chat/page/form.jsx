import { useState } from "react"

/** Gives its fields to `submit`. It empties at once for the next entry, and is filled again if that fails. */
export function Form({ submit, className, children }) {
  const [error, setError] = useState("")

  async function onSubmit(event) {
    event.preventDefault()
    const form = event.currentTarget
    const fields = Object.fromEntries(new FormData(form))
    form.reset()
    setError("")
    try {
      await submit(fields)
    } catch ({ message }) {
      setError(message)
      for (const [name, value] of Object.entries(fields)) form.elements[name].value ||= value
    }
  }

  return (
    <form className={className} onSubmit={onSubmit}>
      {children}
      {error && <p role="alert">{error}</p>}
    </form>
  )
}

export const Field = ({ label, ...props }) => (
  <input aria-label={label} placeholder={label} dir="auto" autoComplete="off" required {...props} />
)
