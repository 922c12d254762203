// What the page shows is in the URL's fragment, as in #sessions?user=alice, so that any view can be shared.
import { useLayoutEffect, useState } from "preact/hooks"
import { query } from "./api.ts"

interface Views {
  overview: never
  sessions: "user" | "channel" | "node"
  session: "id"
  channels: "match" | "follow"
  channel: "name" | "last"
}

export type View = keyof Views
export type Params<Name extends View> = { [Key in Views[Name]]?: string | undefined }
export type Route = { [Name in View]: { view: Name; params: Params<Name> } }[View]

const VIEWS: string[] = ["overview", "sessions", "session", "channels", "channel"] satisfies View[]

export const linkTo = <Name extends View>(view: Name, params: Params<Name> = {}) => `#${view}${query(params)}`

export function goTo<Name extends View>(view: Name, params: Params<Name>) {
  location.hash = linkTo(view, params)
}

function routeInUrl(): Route {
  const [, view = "", search] = location.hash.match(/^#(\w+)(.*)/) ?? []
  const params = Object.fromEntries(new URLSearchParams(search))
  const cutShort = (view === "session" && !params.id) || (view === "channel" && !params.name)
  return { view: VIEWS.includes(view) && !cutShort ? view : "overview", params } as Route
}

export function useRoute(): Route {
  const [route, setRoute] = useState(routeInUrl)
  useLayoutEffect(() => {
    const update = () => setRoute(routeInUrl())
    addEventListener("hashchange", update)
    return () => removeEventListener("hashchange", update)
  }, [])
  return route
}
