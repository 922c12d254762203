/** The gateway's error codes, then the client's own. */
export type ErrorCode =
  | "bad_request"
  | "unauthorized"
  | "forbidden"
  | "too_large"
  | "too_many"
  | "rate_limited"
  | "unavailable"
  /** There was no connection, or it ended before the reply. */
  | "offline"
  /** The gateway closed the socket for a reason that the application should know. */
  | "closed"
  /** One of the application's callbacks failed; `cause` is what it threw. */
  | "callback"

export class SluiceError extends Error {
  override name = "SluiceError"

  constructor(
    readonly code: ErrorCode,
    message: string,
    options?: { cause: unknown },
  ) {
    super(message, options)
  }
}

export type Report = (error: SluiceError) => void

export const offline = () => new SluiceError("offline", "not connected to the gateway")

export const callbackFailed = (name: string, cause: unknown) =>
  new SluiceError("callback", `${name} failed`, { cause })

/** Runs the application's code, so that what it throws is reported and stops nothing else. */
export function guard(report: Report, callback: () => void) {
  try {
    callback()
  } catch (cause) {
    report(callbackFailed("a listener", cause))
  }
}

/** Wraps an `onError` so that it may throw, too. */
export function reporter(onError: Report = console.error): Report {
  return (error) => guard(console.error, () => onError(error))
}

export function ignore() {}
