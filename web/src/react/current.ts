import { useCallback, useInsertionEffect, useRef } from "react"

/** Gives a stable function that reads the last rendered value, so that inline callbacks restart no effect. */
export function useCurrent<Value>(value: Value): () => Value {
  const ref = useRef(value)
  // This kind of effect runs before all others, and is silent on the server.
  useInsertionEffect(() => {
    ref.current = value
  })
  return useCallback(() => ref.current, [])
}
