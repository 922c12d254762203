import type { ComponentChildren } from "preact"
import { findMember, nodeName, useCluster } from "../data/cluster.ts"
import type { Paged } from "../data/poll.ts"
import { Empty, Problem } from "./panel.tsx"

interface ListingProps {
  pages: Paged<unknown>
  /** Shown only when the list is known to be empty. */
  empty: ComponentChildren
  children: ComponentChildren
}

/** Surrounds a polled list with what is not known of it: that it is still to come, old, or incomplete. */
export function Listing({ pages: { page, error, previous, next }, empty, children }: ListingProps) {
  const cluster = useCluster()
  const silent = page?.unanswered?.map((id) => nodeName(findMember(cluster, id) ?? { id })).join(", ")

  function instead() {
    if (!page)
      return error ? (
        <Empty title="Not known">The list could not be read.</Empty>
      ) : (
        <p class="empty muted">Loading…</p>
      )
    if (page.items.length > 0) return null
    if (page.partial) return <Empty title="None on the nodes that answered">The others may have some.</Empty>
    if (previous || next) return <Empty title="Nothing on this page">The list has changed.</Empty>
    return empty
  }

  return (
    <>
      <PollProblem error={error} old={!!page} />
      <Problem
        level="warn"
        text={
          !error &&
          page?.partial &&
          `This list may be incomplete: no answer from ${silent || "the other nodes"}.`
        }
      />
      <div class={error ? "listing stale" : "listing"}>
        {instead()}
        {children}
      </div>
    </>
  )
}

/** Says why a poll fails, unless the whole page already does. `old` is whether an earlier answer is on show. */
export function PollProblem({ error, old }: { error: Error | undefined; old: boolean }) {
  const { outage } = useCluster()
  return (
    <Problem
      text={!outage && error && `${error.message}${old ? ". What is shown may be out of date." : ""}`}
    />
  )
}
