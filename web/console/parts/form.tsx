import type { ComponentChildren } from "preact"
import type { Fields } from "../data/action.ts"

interface FormProps {
  class: string
  onSubmit: (field: Fields) => unknown
  onInput?: (() => void) | undefined
  children: ComponentChildren
}

/** A form that a double click or a held Enter submits once, however fast the first answer comes. */
export function Form({ onSubmit, ...form }: FormProps) {
  function submit(event: SubmitEvent) {
    event.preventDefault()
    const data = new FormData(event.currentTarget as HTMLFormElement)
    onSubmit((name) => String(data.get(name)))
  }

  return (
    <form
      {...form}
      onSubmit={submit}
      onClick={(event) => event.detail > 1 && event.preventDefault()}
      onKeyDown={(event) => event.repeat && event.key === "Enter" && event.preventDefault()}
    />
  )
}
