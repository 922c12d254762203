import type { Posted } from "../data/notices.ts"
import { Clock } from "../parts/time.tsx"

export function Notices({ notices, onDismiss }: { notices: Posted[]; onDismiss: () => void }) {
  // The log is there while empty too, or a screen reader would not announce its first entry.
  return (
    <aside class="notices" aria-label="Notices">
      <div role="log">
        {notices.map(({ subject, time, level, text }) => (
          <div key={`${subject} ${time}`} class={`notice ${level}`}>
            <Clock time={time} />
            <div>{text}</div>
          </div>
        ))}
      </div>
      {notices.length > 0 && (
        <button type="button" onClick={onDismiss}>
          Dismiss
        </button>
      )}
    </aside>
  )
}
