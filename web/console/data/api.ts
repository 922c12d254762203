import { type Client, type ConnectOptions, connect } from "@sluice/client"
import { createContext } from "preact"
import { useContext } from "preact/hooks"

const TIMEOUT_MS = 10_000

export class ApiError extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message)
  }
}

/** The gateway that served the page. Paths are relative, since it can be mounted under a prefix. */
export interface Api {
  request<Answer>(method: string, path: string, body?: unknown): Promise<Answer>
  connect(options: Pick<ConnectOptions, "onError">): Client
}

/** `onRefused` hears when the gateway does not take the token, or the lack of one, as an admin's. */
export function createApi(token: string, onRefused?: (reason: string) => void): Api {
  return {
    async request<Answer>(method: string, path: string, body?: unknown) {
      const response = await fetch(`api/${path}`, {
        method,
        headers: { "content-type": "application/json", ...(token && { authorization: `Bearer ${token}` }) },
        body: JSON.stringify(body),
        cache: "no-store",
        signal: AbortSignal.timeout(TIMEOUT_MS),
      }).catch((cause) => {
        throw new Error("The gateway is not answering", { cause })
      })
      if (response.ok) return (response.status === 204 ? undefined : await response.json()) as Answer

      // A proxy in front of the gateway may answer with a page of its own.
      const failure: { message?: string } | null = await response.json().catch(() => null)
      const reason = failure?.message ?? `The gateway answered with status ${response.status}`
      if (response.status === 401 || response.status === 403) onRefused?.(reason)
      throw new ApiError(response.status, reason)
    },

    connect: (options) => connect("ws", { ...options, token }),
  }
}

export const ApiContext = createContext(createApi(""))
export const useApi = () => useContext(ApiContext)

export const messageOf = (error: unknown) => (error instanceof Error ? error.message : String(error))
