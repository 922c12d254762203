import type { ComponentChildren } from "preact"

interface FieldProps {
  label: string
  name: string
  type?: "text" | "password"
  defaultValue?: string
  placeholder?: string
  optional?: boolean
  /** Shown under the input. */
  children?: ComponentChildren
}

/** A labelled input for exact text, which a phone must not correct or capitalise. */
export function Field({ label, optional, type = "text", children, ...input }: FieldProps) {
  return (
    <label class="field">
      <span>{label}</span>
      <input
        {...input}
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
