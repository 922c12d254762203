import type { ComponentChildren } from "preact"
import { useLayoutEffect, useRef } from "preact/hooks"
import { ClusterContext } from "../data/cluster.ts"
import { useMonitor } from "../data/monitor.ts"
import { linkTo, type Params, useRoute, type View } from "../data/route.ts"
import { Channel } from "./channel.tsx"
import { Channels } from "./channels.tsx"
import { Health, LostNodes, Troubles } from "./health.tsx"
import { Overview } from "./overview.tsx"
import { OneSession } from "./session.tsx"
import { AllSessions } from "./sessions.tsx"

interface ShellProps {
  onSignOut: (() => void) | undefined
  /** Shown below any view. */
  children: ComponentChildren
}

/** The page's frame, around the view that the URL names. */
export function Shell({ onSignOut, children }: ShellProps) {
  const { view, params } = useRoute()
  const { cluster, samples } = useMonitor()
  // Following goes on behind the other views, so the way back to Channels keeps its parameters.
  const channels = useRef<Params<"channels">>({})
  if (view === "channels") channels.current = params
  // biome-ignore lint/correctness/useExhaustiveDependencies: each view starts at its top
  useLayoutEffect(() => void scrollTo(0, 0), [view])

  const tab = (name: string, href: string, ...views: View[]) => (
    <a href={href} aria-current={views.includes(view) ? "page" : undefined}>
      {name}
    </a>
  )

  if (samples.length === 0) return null
  return (
    <ClusterContext.Provider value={cluster}>
      <header class="top">
        <h1>
          <img src="console/icon.svg" alt="" width="26" height="26" />
          Sluice
        </h1>
        <nav aria-label="Views">
          {tab("Overview", linkTo("overview"), "overview")}
          {tab("Sessions", linkTo("sessions"), "sessions", "session")}
          {tab("Channels", linkTo("channels", channels.current), "channels", "channel")}
        </nav>
        <div class="about">
          <Health />
          {onSignOut && (
            <button type="button" onClick={onSignOut}>
              Sign out
            </button>
          )}
        </div>
      </header>
      <main class="views" tabIndex={-1}>
        <Troubles />
        <LostNodes />
        {cluster.members.length > 0 && (
          <>
            {view === "overview" && <Overview samples={samples} />}
            {view === "sessions" && <AllSessions {...params} />}
            {view === "session" && params.id && <OneSession key={params.id} id={params.id} />}
            {view === "channel" && params.name && (
              <Channel key={params.name} name={params.name} last={params.last} />
            )}
            <Channels {...channels.current} shown={view === "channels"} />
          </>
        )}
      </main>
      {children}
    </ClusterContext.Provider>
  )
}
