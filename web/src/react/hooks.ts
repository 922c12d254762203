import { useCallback, useEffect, useMemo, useRef, useSyncExternalStore } from "react"
import type {
  ChannelData,
  Channels,
  ErrorOptions,
  Message,
  PatternData,
  Person,
  Presence,
  PresenceOptions,
  SluiceError,
  Status,
  SubscribeOptions,
  Typing,
} from "../index.js"
import { collect } from "./collect.js"
import { createMessages, createSeries, createValues, type Point } from "./collections.js"
import { useCurrent } from "./current.js"
import { type Source, useLive } from "./live.js"
import { useClient } from "./provider.js"

/** An empty name subscribes to nothing, for a component that does not know its channel yet. */
export type Name<Text extends string = string> = Text | null | undefined

export interface ChannelOptions extends SubscribeOptions {
  /** How many of the newest messages to hold. Default 100, or `history` if that is more. */
  limit?: number | undefined
}

export type PatternOptions = Omit<SubscribeOptions, "since">

export interface SeriesOptions extends PatternOptions {
  /** How many of each channel's newest points to hold. The default is `history`, whose default is 60. */
  limit?: number | undefined
}

/** A list of people. `total` counts everyone in the channel, listed or not. */
export type People<State = unknown> = readonly Person<State>[] & { readonly total: number }

/** The total is not enumerable, so the list still compares and iterates as a plain array. */
const withTotal = <State>(people: Person<State>[], total: number) =>
  Object.defineProperty(people, "total", { value: total }) as unknown as People<State>

const NOBODY = withTotal<never>([], 0)
const NONE: readonly never[] = []
const NO_VALUES: ReadonlyMap<string, never> = new Map<string, never>()

/** The same options for as long as they mean the same, with callbacks that follow the last render. */
function useStable(options: SubscribeOptions): SubscribeOptions {
  const current = useCurrent(options)
  const { latest, interval, history } = options
  const handlesSync = options.onSynced !== undefined
  const handlesErrors = options.onError !== undefined
  return useMemo(
    () => ({
      latest,
      interval,
      history,
      // Read at the start, so that a page which stores each cursor does not subscribe anew for it.
      get since() {
        return current().since
      },
      onSynced: handlesSync ? (channels: string[]) => current().onSynced?.(channels) : undefined,
      onGap: () => current().onGap?.(),
      onError: handlesErrors ? (error: SluiceError) => current().onError?.(error) : undefined,
    }),
    [latest, interval, history, handlesSync, handlesErrors, current],
  )
}

const statusSource: Source<Status> = (client, show) => {
  const changed = () => show(() => client.status)
  changed()
  return client.onStatus(changed)
}

const noUpdates = () => () => {}

/** The client's status. On the server it is `connecting`. */
export function useStatus(): Status {
  const client = useClient()
  // Hydration must see what the server rendered, though a shared client may have connected by then.
  const first = useSyncExternalStore<Status>(
    noUpdates,
    () => client?.status ?? "connecting",
    () => "connecting",
  )
  return useLive(statusSource) ?? first
}

/**
 * The channel's `history` and its messages since the component mounted, oldest first.
 * A deletion empties the list. So does a new name, `limit`, `latest`, `interval` or `history`.
 * `since` is read only when the subscription starts.
 * In a hidden `<Activity>` it stops listening and keeps the list. Once shown, it goes on and calls `onGap`.
 */
export function useChannel<Data = unknown, Channel extends string = string>(
  channel: Name<Channel>,
  options: ChannelOptions = {},
): readonly Message<ChannelData<Channels, Channel, Data>>[] {
  const { limit = Math.max(100, options.history ?? 0) } = options
  const stable = useStable(options)
  const source = useMemo(
    () => collect("subscribe", channel, stable, () => createMessages<Data>(limit)),
    [channel, limit, stable],
  )
  return useLive(source) ?? NONE
}

/**
 * The newest data of each channel that matches the pattern, by channel.
 * A deleted channel is dropped. With `latest`, `interval` or `history`, so is one that a new opening lacks.
 */
export function usePattern<Data = unknown, Pattern extends string = string>(
  pattern: Name<Pattern>,
  options: PatternOptions = {},
): ReadonlyMap<string, PatternData<Channels, Pattern, Data>> {
  const stable = useStable(options)
  const source = useMemo(() => collect("psubscribe", pattern, stable, createValues<Data>), [pattern, stable])
  return useLive(source) ?? NO_VALUES
}

/** The last points of each channel that matches the pattern, oldest first. An unchanged series is the same array. */
export function useSeries<Data = unknown, Pattern extends string = string>(
  pattern: Name<Pattern>,
  options: SeriesOptions = {},
): ReadonlyMap<string, readonly Point<PatternData<Channels, Pattern, Data>>[]> {
  const { history = 60, limit = history || 60 } = options
  const stable = useStable({ ...options, history })
  const source = useMemo(
    () => collect("psubscribe", pattern, stable, () => createSeries<Data>(limit)),
    [pattern, limit, stable],
  )
  return useLive(source) ?? NO_VALUES
}

/** The channel's current value, or `undefined` while it has none. */
export function useLatest<Data = unknown, Channel extends string = string>(
  channel: Name<Channel>,
  options: Omit<SubscribeOptions, "latest" | "history" | "since"> = {},
): ChannelData<Channels, Channel, Data> | undefined {
  const stable = useStable({ ...options, latest: true })
  const source = useMemo(() => collect("subscribe", channel, stable, createValues<Data>), [channel, stable])
  return useLive(source)?.get(channel ?? "")
}

/** Runs `refetch` as `client.watch` does. */
export function useWatch(channel: Name, refetch: () => unknown, options: ErrorOptions = {}): void {
  const client = useClient()
  const current = useCurrent(refetch)
  const stable = useStable(options)
  useEffect(() => {
    if (channel) return client?.watch(channel, () => current()(), stable)
  }, [client, channel, current, stable])
}

/** Who is in the channel. With `state`, this user is too, for as long as the component is mounted. */
export function usePresence<State = unknown>(
  channel: Name,
  options: PresenceOptions<State> = {},
): People<State> {
  const viewText = JSON.stringify({ limit: options.limit, users: options.users })
  const stable = useStable(options)
  const currentState = useCurrent(options.state)
  const joined = useRef<{ presence: Presence<State>; text: string | undefined }>(undefined)
  const source = useCallback<Source<People<State>>>(
    (client, show) => {
      if (!channel) return
      const state = currentState()
      const presence = client.presence<State>(
        channel,
        (people, { total }) => show(() => withTotal(people, total)),
        { ...stable, ...JSON.parse(viewText), state },
      )
      joined.current = { presence, text: JSON.stringify(state) }
      return presence.stop
    },
    [channel, viewText, stable, currentState],
  )
  const people = useLive(source)

  // Compared as text, since an inline object is a new one in every render.
  const text = JSON.stringify(options.state)
  useEffect(() => {
    if (!joined.current || joined.current.text === text) return
    joined.current.text = text
    joined.current.presence.set(currentState())
  }, [text, currentState])

  return people ?? NOBODY
}

/** The others who are typing in the channel, and the calls that tell them about this user. */
export function useTyping(
  channel: Name,
  options: ErrorOptions = {},
): { people: readonly Person[] } & Omit<Typing, "stop"> {
  const stable = useStable(options)
  const typing = useRef<Typing>(undefined)
  const source = useCallback<Source<Person[]>>(
    (client, show) => {
      if (!channel) return
      typing.current = client.typing(channel, (people) => show(() => people), stable)
      return typing.current.stop
    },
    [channel, stable],
  )
  const keystroke = useCallback(() => typing.current?.keystroke(), [])
  const clear = useCallback(() => typing.current?.clear(), [])
  return { people: useLive(source) ?? NONE, keystroke, clear }
}
