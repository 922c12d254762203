import type { ChannelData, Channels, PatternData, PublishData } from "./channels.js"
import type { SluiceError } from "./error.js"

/** Undoes the call that returned it. Calling it twice is harmless. */
export type Stop = () => void

/** `connecting` lasts for the first attempt. `closed` is final: after `close()`, an operator's close or a change of user. */
export type Status = "connecting" | "connected" | "reconnecting" | "closed"

export type Transport = "websocket" | "http"

/**
 * An empty answer means that nobody is signed in. `force` asks for a new token rather than a cached one.
 * It is set after a refusal, after expiry and on `refresh()`.
 * A call that fails, or takes over 30 seconds, is made again with back-off.
 */
export type TokenSource = (request: { force: boolean }) => Token | Promise<Token>
export type Token = string | null | undefined

export interface ErrorOptions {
  /** Hears of failures. The default is the client's `onError`, whose default is `console.error`. */
  onError?: ((error: SluiceError) => void) | undefined
}

export interface ConnectOptions extends ErrorOptions {
  /**
   * Asked on each connection and before each expiry. A plain string cannot be renewed.
   * A client belongs to its first user: given another's token, it reports `unauthorized` and does not reconnect as them.
   */
  token?: TokenSource | Token
  /** Milliseconds of silence before a ping; a third as many again, and the link counts as dead. Default 15,000. */
  pingInterval?: number
  /** Uses this one alone. By default the client uses HTTP while WebSockets do not work. */
  transport?: Transport | undefined
  /** The constructor to use where there is no global one, as in Node before version 22. With none, the client uses HTTP. */
  WebSocket?: new (
    url: string,
    protocol: string,
  ) => unknown
}

export interface Message<Data = unknown> {
  channel: string
  data: Data
  /** The `sub` of the publisher's token, set by the gateway. */
  from?: string
  /** The publisher had no token. */
  anonymous?: true
  /** The pattern that matched, for `psubscribe`. */
  pattern?: string
  /** The message's place in a kept channel. */
  cursor?: string
  /** On a kept message that did not come live: the milliseconds since it was published. */
  age?: number
  /** What the channel had kept has been deleted. `data` is `null`. */
  deleted?: true
  /** `data` is a base64 string of bytes that were not text. */
  encoding?: "base64"
}

export type Listener<Data = unknown> = (message: Message<Data>) => void

export interface SubscribeOptions extends ErrorOptions {
  /**
   * Only each channel's newest value matters: open with it, skip ahead when behind, pause in a hidden tab.
   * Beside a plain listener or a `watch` on the same name it skips nothing. Those, `presence` and `typing` keep it from pausing.
   */
  latest?: boolean | undefined
  /** At most one value per channel in this many milliseconds. Implies `latest`. Outside 0 to 3,600,000 it throws. */
  interval?: number | undefined
  /**
   * Opens with the last kept messages of each channel, at most this many, oldest first.
   * They are handed over once all have arrived. After a gap, the listener gets those that it has not heard,
   * though a message without a `cursor` may come again, with those before it. Anything but a whole number throws.
   */
  history?: number | undefined
  /**
   * Opens with what followed this cursor. If that cannot be done, `onGap` is called and `history` applies.
   * It never can with a pattern, `latest` or `interval`.
   */
  since?: string | null | undefined
  /**
   * The opening messages have all been heard. It is called again after each interruption.
   * After `onGap`, with `latest` or `history`, `channels` are those that have a value: any others are gone.
   */
  onSynced?: ((channels: string[]) => void) | undefined
  /** Messages may have been missed. It is called once delivery works again, so a fetch made now misses nothing. */
  onGap?: (() => void) | undefined
  /** The listener was stopped for a while, so `onGap` is called as soon as delivery starts. */
  resumed?: boolean | undefined
}

export interface PublishOptions {
  /** `false` skips this client's own subscriptions. */
  echo?: boolean
}

/** One user, however many tabs they have open. A client without a token is a person of its own. */
export interface Person<State = unknown> {
  /** Unique in the list, and stable: use it as a key. */
  id: string
  /** The `sub` of their token, or "" without one. */
  user: string
  /** This is the client's own user. */
  self: boolean
  /** The state from the tab that changed last. Their client chose it, so trust only `user`. */
  state: State
  /** How many of their sessions are here. */
  sessions: number
}

/**
 * Which part of a long list to follow. The default is everyone.
 * Listeners on one channel share the largest `limit`, or all of their `users`. The client still receives everyone
 * if there is a listener with neither, a `typing`, more than 1,000 `users`, or both `users` and a `limit` above 0.
 */
export interface PresenceView {
  /** At most this many people, who may not include this user. 0 only counts them. Anything but a whole number throws. */
  limit?: number | undefined
  /** Only these users. */
  users?: readonly string[] | undefined
}

/**
 * Gets the whole list on each change, sorted by `id`. `total` counts everyone in the channel, listed or not.
 * Under `limit` or `users`, that may include someone who is only typing there.
 */
export type PresenceListener<State = unknown> = (people: Person<State>[], counts: { total: number }) => void

export interface PresenceOptions<State> extends PresenceView, ErrorOptions {
  /** Joins the list with this state, which needs the presence or the publish grant. Without it, the client only looks on. */
  state?: State | undefined
}

export interface Presence<State = unknown> {
  /**
   * Joins the list or changes this client's state in it. `undefined` leaves the list but keeps looking on.
   * A state is up to 4 KB of JSON. At most one is sent in 50 ms, and always the last.
   * After a sign-out, the client stays off the list until the next call.
   */
  set(state: State | undefined): void
  /** Leaves the list and stops listening. */
  stop: Stop
}

export interface Typing {
  /** Call it on every keystroke: it sends at most once in 2 seconds. It needs the presence or the publish grant. */
  keystroke(): void
  /** Stops showing as typing now. Silence, a disconnect and a `publish` on the channel do so too. */
  clear(): void
  /** Clears, and stops listening. */
  stop: Stop
}

/** `Types` gives the payload types by channel, as in `{ "orders.*": Order }`. `out` lets a typed client pass as a plain one. */
export interface Client<out Types = Channels> {
  readonly status: Status
  /** The `sub` of the token in use, once the gateway has accepted it. */
  readonly user: string | undefined
  /** The id of the session, while connected. A backend that publishes with it as `exclude` skips this client. */
  readonly session: string | undefined
  /** What carries the connection, or the attempt at one. */
  readonly transport: Transport
  /** Hears of each change of `status`. */
  onStatus(listener: (status: Status) => void): Stop
  /**
   * Listens to a channel, across reconnects. A refusal is reported once, and tried again after each renewal,
   * reconnect and recheck. `Data` checks nothing at run time. A name that is not a string throws.
   */
  subscribe<Data = unknown, Name extends string = string>(
    channel: Name,
    listener: Listener<ChannelData<Types, Name, Data>>,
    options?: SubscribeOptions,
  ): Stop
  /** Subscribes to every channel that matches a Redis glob. */
  psubscribe<Data = unknown, Pattern extends string = string>(
    pattern: Pattern,
    listener: Listener<PatternData<Types, Pattern, Data>>,
    options?: SubscribeOptions,
  ): Stop
  /**
   * Runs `refetch` once subscribed, on each message, and after each gap or reconnect, with at most one run
   * going and one waiting. So return its promise. A run that fails is reported, and tried again with back-off.
   */
  watch(channel: string, refetch: () => unknown, options?: ErrorOptions): Stop
  /**
   * Rejects with the code `offline` when not connected. Only the first attempt to connect is waited for.
   * It also does if the link ends before the reply, and the message may then have been delivered.
   * One over `max-message-size` is not sent, and rejects with `too_large`. `receivers` counts one node's copies.
   */
  publish<Name extends string>(
    channel: Name,
    data: PublishData<Types, Name>,
    options?: PublishOptions,
  ): Promise<{ receivers: number }>
  /** Forgets what a channel has kept, and tells its subscribers. It needs the publish grant, and fails as `publish` does. */
  delete(channel: string): Promise<{ receivers: number }>
  /**
   * Lists who is in a channel, this user included.
   * The list is held for 5 seconds of an interruption. It empties after that, on a refusal and on `close()`.
   * Each call with a state, and each active `typing`, takes one of a session's 16 entries in the channel.
   */
  presence<State = unknown>(
    channel: string,
    listener: PresenceListener<State>,
    options?: PresenceOptions<State>,
  ): Presence<State>
  /**
   * Lists the others who are typing in a channel, and tells them when this user is.
   * The list empties on any interruption. A typist whose link goes silent leaves it within 5 seconds.
   */
  typing(channel: string, listener: (people: Person[]) => void, options?: ErrorOptions): Typing
  /**
   * Gets a new token now, after the user's rights have changed. Resolves once the gateway has accepted it.
   * Refused subscriptions then start, and those that are no longer granted end.
   */
  refresh(): Promise<void>
  /** Ends the client for good, and forgets its token, subscriptions and presence. No listener is called afterwards. */
  close(): void
}
