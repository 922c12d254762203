import { type Client, type ConnectOptions, connect } from "@sluice/client"
import { createContext } from "preact"
import { useContext } from "preact/hooks"
import { withSources } from "./source.ts"

const TIMEOUT_MS = 10_000

export class ApiError extends Error {
  constructor(
    message: string,
    /** 0 when no answer came. */
    readonly status = 0,
    /** The gateway's name for the error. A proxy's answer has none. */
    readonly code?: string,
  ) {
    super(message)
  }
}

/** After such an error, the request may have taken effect, or may yet. */
export const isUncertain = (error: unknown) =>
  error instanceof ApiError && (error.status === 0 || error.status >= 500)
export const isNotFound = (error: unknown) => error instanceof ApiError && error.code === "not_found"
export const messageOf = (error: unknown) => (error instanceof Error ? error.message : String(error))

export interface RequestOptions {
  /** JSON text. */
  body?: string
  timeoutMs?: number
  /** The answer is a list whose items have payloads, which are given as `source`. */
  sources?: boolean | undefined
}

/** The gateway that served the page. Paths are relative, since it can be mounted under a prefix. */
export interface Api {
  request<Answer>(method: string, path: string, options?: RequestOptions): Promise<Answer>
  /** Messages that come by WebSocket have a `source` in place of their data. */
  connect(options: Pick<ConnectOptions, "onError">): Client
}

/** `onUnauthorized` hears when the gateway does not take the token, or the lack of one. */
export function createApi(token: string, onUnauthorized?: (reason: string) => void): Api {
  const headers = { "content-type": "application/json", ...(token && { authorization: `Bearer ${token}` }) }
  return {
    async request(method, path, { body, timeoutMs = TIMEOUT_MS, sources } = {}) {
      const signal = AbortSignal.timeout(timeoutMs)
      const noAnswer = () => {
        throw new ApiError("The gateway did not answer")
      }
      const response = await fetch(`api/${path}`, { method, headers, body, cache: "no-store", signal }).catch(
        noAnswer,
      )
      if (response.status === 204) return undefined
      const text = await response.text().catch(noAnswer)
      const answer = parseOrNull(response.ok && sources ? withSources(text, 3) : text)
      if (response.ok && answer) return answer

      const error = explain(response, answer)
      if (error.code === "unauthorized") onUnauthorized?.(error.message)
      throw error
    },

    connect: (options) => connect("ws", { ...options, token, WebSocket: SourceSocket }),
  }
}

function parseOrNull(json: string) {
  try {
    return JSON.parse(json)
  } catch {
    return null
  }
}

function explain({ status, statusText }: Response, answer: { code?: string; message?: string } | null) {
  if (!answer?.code || !answer.message)
    return new ApiError(`A proxy answered in the gateway's place: ${status} ${statusText}`.trim(), status)
  // The gateway always allows its own pages, so it must have been asked under another name.
  const hint = answer.message.endsWith("allowed-origins")
    ? ". A proxy has changed the Host header: have it pass the header on, or add this origin to that setting"
    : ""
  return new ApiError(answer.message + hint, status, answer.code)
}

class SourceSocket extends WebSocket {
  constructor(url: string, protocol: string) {
    super(url, protocol)
    // This listener comes before the client's.
    this.addEventListener("message", (event) =>
      Object.defineProperty(event, "data", { value: withSources(event.data, 2) }),
    )
  }
}

export const ApiContext = createContext(createApi(""))
export const useApi = () => useContext(ApiContext)

/** A query string, without the values that are empty. */
export function query(values: Record<string, string | undefined>): string {
  const entries = Object.entries(values).filter((entry): entry is [string, string] => !!entry[1])
  return entries.length > 0 ? `?${new URLSearchParams(entries)}` : ""
}
