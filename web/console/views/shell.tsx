import { useEffect, useLayoutEffect, useState } from "preact/hooks"
import { type History, record } from "../data/history.ts"
import { usePoll } from "../data/poll.ts"
import type { Stats } from "../data/types.ts"
import { formatDuration } from "../format.ts"
import { Problem } from "../parts/panel.tsx"
import { Channels } from "./channels.tsx"
import { Overview } from "./overview.tsx"
import { AllSessions } from "./sessions.tsx"

const VIEWS = ["Overview", "Sessions", "Channels"] as const
const linkTo = (view: string) => `#${view.toLowerCase()}`
const viewInUrl = () => VIEWS.find((view) => linkTo(view) === location.hash) ?? "Overview"

function useView() {
  const [view, setView] = useState(viewInUrl)
  useLayoutEffect(() => {
    const update = () => setView(viewInUrl())
    addEventListener("hashchange", update)
    return () => removeEventListener("hashchange", update)
  }, [])
  return view
}

/** The page's frame. It polls the figures that the views share, so that charts keep filling behind any view. */
export function Shell({ onSignOut }: { onSignOut: (() => void) | undefined }) {
  const view = useView()
  const polled = usePoll<Stats>("stats", { whileHidden: true })
  const { answer: stats, error } = polled
  const [history, setHistory] = useState<History>({ samples: [] })

  useEffect(() => {
    if (polled.answer)
      setHistory((past) => record(past, Date.now() / 1000, polled.error ? undefined : polled.answer))
  }, [polled])

  if (!stats && !error) return null
  return (
    <>
      <header class="top">
        <h1>
          <img src="console/icon.svg" alt="" width="26" height="26" />
          Sluice
        </h1>
        <nav aria-label="Views">
          {VIEWS.map((name) => (
            <a key={name} href={linkTo(name)} aria-current={name === view ? "page" : undefined}>
              {name}
            </a>
          ))}
        </nav>
        <div class="about">
          {stats && (
            <span class="build">
              Version {stats.version} · up {formatDuration(stats.uptimeSeconds)}
            </span>
          )}
          {stats?.dev && <span class="badge warn">Dev mode</span>}
          <span class={`state ${error ? "bad" : "good"}`} role="status">
            {error ? "Offline" : "Live"}
          </span>
          {onSignOut && (
            <button type="button" onClick={onSignOut}>
              Sign out
            </button>
          )}
        </div>
      </header>
      <main class="views">
        <Problem text={error && `${error}. The console keeps trying; what it shows may be out of date.`} />
        {stats && view === "Overview" && <Overview stats={stats} samples={history.samples} />}
        {stats && view === "Sessions" && <AllSessions stats={stats} />}
        {stats && <Channels shown={view === "Channels"} />}
      </main>
    </>
  )
}
