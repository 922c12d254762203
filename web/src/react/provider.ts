import { createContext, createElement, type ReactNode, useContext, useEffect, useState } from "react"
import { type Client, type ConnectOptions, connect } from "../index.js"
import { useCurrent } from "./current.js"

export type SluiceProviderProps = { children?: ReactNode } & (
  | ({ url: string; client?: never } & ConnectOptions)
  | ({ client: Client; url?: never } & { [Option in keyof ConnectOptions]?: never })
)

/** `null` means that there is no provider, and `undefined` that it has not connected yet. */
const ClientContext = createContext<Client | undefined | null>(null)

/**
 * Connects to `url` once mounted and closes on unmount, or shares a `client` that stays the caller's to close.
 * A new `url` or token string reconnects, and a new token function does not. So give it the user's id as `key`.
 */
export function SluiceProvider({ children, client, url, ...options }: SluiceProviderProps): ReactNode {
  const current = useCurrent<ConnectOptions>(options)
  // A new function each render must not reconnect, but a new string is a new identity.
  const fixedToken = typeof options.token === "function" ? true : options.token
  const [own, setOwn] = useState<Client>()

  useEffect(() => {
    if (url === undefined) return
    const opened = connect(url, {
      ...current(),
      token(request) {
        const { token } = current()
        if (fixedToken !== true) return fixedToken
        return typeof token === "function" ? token(request) : token
      },
      onError: (error) => (current().onError ?? console.error)(error),
    })
    setOwn(opened)
    return opened.close
  }, [url, fixedToken, current])

  return createElement(ClientContext.Provider, { value: client ?? own }, children)
}

/** The provider's client. It is `undefined` on the server and in the first render. */
export function useClient(): Client | undefined {
  const client = useContext(ClientContext)
  if (client === null) throw new Error("Sluice's hooks need a <SluiceProvider> above them")
  return client
}
