import type { Channels, PatternData, PublishData } from "../channels.js"
import type { Client, ErrorOptions, Message } from "../types.js"

/** A rule for kept messages, as in the settings file. */
export interface Rule {
  match: string
  keep: number
  /** In milliseconds. The default is a day. */
  ttl?: number | undefined
}

/** Lists of globs, as in a token. What is not listed is refused. */
export interface Grants {
  subscribe?: readonly string[] | undefined
  publish?: readonly string[] | undefined
  presence?: readonly string[] | undefined
}

export interface TestGatewayOptions {
  /** The first rule that matches a channel decides what it keeps. Nothing is kept by default. */
  channels?: readonly Rule[] | undefined
  /** Testing Library's `act`. All that the gateway delivers then runs inside it. */
  act?: ((callback: () => void) => unknown) | undefined
}

export interface TestClientOptions extends ErrorOptions {
  /** The default is every channel. */
  grants?: Grants | undefined
}

/** Each promise waits as `settle` does, both before it acts and after. */
export interface TestGateway<Types = Channels> {
  /** A real client of this gateway. Without a user, it has no token. */
  connect(user?: string, options?: TestClientOptions): Client<Types>
  /** Publishes as the backend. `exclude` is a client's `session`. */
  publish<Name extends string>(
    channel: Name,
    data: PublishData<Types, Name>,
    options?: { exclude?: string | undefined },
  ): Promise<{ receivers: number }>
  /** Forgets what a channel has kept, and tells its subscribers. */
  delete(channel: string): Promise<{ receivers: number }>
  /** What clients and the backend have published so far, oldest first, on all channels or those that match. */
  published<Pattern extends string = "*">(pattern?: Pattern): Message<PatternData<Types, Pattern>>[]
  /** Renews a client's token with these grants. */
  setGrants(client: Client<Types>, grants: Grants): Promise<void>
  /** Breaks the link of one client, or of all, later ones too, until `reconnect`. */
  disconnect(client?: Client<Types>): Promise<void>
  /** Restores the link of one client, or of all. They connect at once, with no back-off. */
  reconnect(client?: Client<Types>): Promise<void>
  /** Waits until all that was sent has been answered, heard and rendered. It waits for no timer. */
  settle(): Promise<void>
  /** Closes every client, which leaves no timer. */
  close(): void
}
