import { render } from "preact"
import { useCallback, useMemo, useState } from "preact/hooks"
import { ApiContext, createApi } from "./data/api.ts"
import { NotifyContext, useNotices } from "./data/notices.ts"
import { keepFocus } from "./keyboard/focus.ts"
import { Notices } from "./views/notices.tsx"
import { Shell } from "./views/shell.tsx"
import { SignIn } from "./views/sign-in.tsx"

// Session storage keeps the token over a reload, and forgets it with the tab.
const TOKEN_KEY = "sluice.console.token"

/** Shows the console, or asks for a token once the gateway has refused to answer without one. */
function App() {
  const [token, setToken] = useState(sessionStorage.getItem(TOKEN_KEY) ?? "")
  const [locked, setLocked] = useState(false)
  const [refusal, setRefusal] = useState("")
  const { notices, notify, dismiss } = useNotices()

  const changeToken = useCallback((next: string, reason = "") => {
    if (next) sessionStorage.setItem(TOKEN_KEY, next)
    else sessionStorage.removeItem(TOKEN_KEY)
    setToken(next)
    setRefusal(reason)
    setLocked(false)
  }, [])

  // A refused token is dropped and the gateway asked again: it may have been restarted with --dev.
  const api = useMemo(
    () => createApi(token, (reason) => (token ? changeToken("", reason) : setLocked(true))),
    [token, changeToken],
  )

  if (locked) return <SignIn refusal={refusal} onToken={changeToken} />
  return (
    <ApiContext.Provider value={api}>
      <NotifyContext.Provider value={notify}>
        <Shell key={token} onSignOut={token ? () => changeToken("") : undefined}>
          <Notices notices={notices} onDismiss={dismiss} />
        </Shell>
      </NotifyContext.Provider>
    </ApiContext.Provider>
  )
}

keepFocus()
render(<App />, document.body)
