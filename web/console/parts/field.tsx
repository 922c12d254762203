import type { ComponentChildren } from "preact"
import { useLayoutEffect, useRef } from "preact/hooks"

interface FieldProps {
  label: string
  name: string
  type?: "text" | "password"
  /** The input goes back to it whenever it changes, as when the URL does. */
  value?: string | undefined
  placeholder?: string
  optional?: boolean
  focused?: boolean
  /** Shown under the input. */
  children?: ComponentChildren
}

/** A labelled input for exact text, which a phone must not correct or capitalise. */
export function Field({
  label,
  optional,
  type = "text",
  value = "",
  focused,
  children,
  ...rest
}: FieldProps) {
  const input = useRef<HTMLInputElement>(null)
  useLayoutEffect(() => {
    if (input.current) input.current.value = value
  }, [value])
  useLayoutEffect(() => {
    if (focused) input.current?.focus()
  }, [focused])

  return (
    <label class="field">
      <span>{label}</span>
      <input
        {...rest}
        ref={input}
        type={type as "text"}
        required={!optional}
        autocomplete="off"
        autocapitalize="off"
        spellcheck={false}
      />
      {children && <small>{children}</small>}
    </label>
  )
}
