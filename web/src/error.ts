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
