import { useLayoutEffect, useRef } from "preact/hooks"

/** Selects the first control of the row that Tab reaches. */
export const CURRENT_ROW = '[data-rows] [tabindex="0"]'

const STEPS: Record<string, number> = {
  ArrowUp: -1,
  ArrowDown: 1,
  PageUp: -10,
  PageDown: 10,
  Home: -Infinity,
  End: Infinity,
}

const controlsOf = (row: Element | undefined) => [...(row?.querySelectorAll<HTMLElement>("a, button") ?? [])]

/** Gives the props for a list in which Tab stops at one row only, and the arrow keys choose that row. */
export function useRowKeys<List extends HTMLElement>() {
  const ref = useRef<List>(null)
  const current = useRef(0)
  const rows = () => [...(ref.current?.children ?? [])]
  const within = (place: number) => Math.max(0, Math.min(place, rows().length - 1))

  function markCurrent() {
    const focused = rows().findIndex((row) => row.contains(document.activeElement))
    current.current = within(focused < 0 ? current.current : focused)
    for (const [place, row] of rows().entries())
      for (const control of controlsOf(row)) control.tabIndex = place === current.current ? 0 : -1
  }

  function onKeyDown(event: KeyboardEvent) {
    const step = STEPS[event.key]
    if (!step) return
    event.preventDefault()
    const column = controlsOf(rows()[current.current]).indexOf(event.target as HTMLElement)
    controlsOf(rows()[within(current.current + step)])[column]?.focus()
  }

  useLayoutEffect(markCurrent)
  return { ref, onKeyDown, onFocusIn: markCurrent, "data-rows": true }
}

/** Keeps rows in their places while the keyboard is among them: moving a row would take its focus away. */
export function useSteadyOrder<Row extends { id: string }>(rows: Row[], list: HTMLElement | null): Row[] {
  const places = useRef(new Map<string, number>())
  const placeOf = ({ id }: Row) => places.current.get(id) ?? places.current.size
  const steady = list?.querySelector(":focus-visible")
    ? rows.toSorted((a, b) => placeOf(a) - placeOf(b))
    : rows
  places.current = new Map(steady.map(({ id }, place) => [id, place]))
  return steady
}
