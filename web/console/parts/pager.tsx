import type { Paged } from "../data/poll.ts"

// aria-disabled, because a button that becomes `disabled` drops the keyboard's focus.
export function Pager({ pages: { number, previous, next } }: { pages: Paged<unknown> }) {
  if (!previous && !next) return null
  return (
    <nav class="pager" aria-label="Pages">
      <button type="button" aria-disabled={!previous} onClick={previous}>
        Previous
      </button>
      <span aria-live="polite">Page {number}</span>
      <button type="button" aria-disabled={!next} onClick={next}>
        Next
      </button>
    </nav>
  )
}
