// Payload types by channel. These are types only: nothing checks a payload at run time.

/**
 * The payload types of a whole program: the default for `connect`, the hooks and `createTestGateway`.
 *
 * ```ts
 * declare module "@sluice/client" {
 *   interface Channels { "orders.*": Order; "orders.count": number }
 * }
 * ```
 */
// biome-ignore lint/suspicious/noEmptyInterface: applications add to it.
export interface Channels {}

/** The payload of a channel: that of the narrowest key that matches its name, or else `Other`. */
export type ChannelData<Types, Name extends string, Other = unknown> =
  IsUntyped<Types, Name> extends true
    ? Other
    : Name extends unknown
      ? ValueAt<Types, Narrowest<Covering<KeyOf<Types>, Name>>, Other>
      : never

/** The payloads of the declared channels that a pattern matches, or else `Other`. */
export type PatternData<Types, Pattern extends string, Other = unknown> =
  IsUntyped<Types, Pattern> extends true
    ? Other
    : Pattern extends unknown
      ? ValueAt<Types, Reached<KeyOf<Types>, WithStars<Pattern>>, Other>
      : never

/** What may be published. Where the name is one of several, the data must suit them all. */
export type PublishData<Types, Name extends string> =
  IsUntyped<Types, Name> extends true
    ? unknown
    : (Name extends unknown ? (data: ChannelData<Types, Name>) => void : never) extends (
          data: infer Data,
        ) => void
      ? Data
      : never

type KeyOf<Types> = keyof Types & string

/** `Types` is looked at first, so that an untyped client has its answer even for a name that is a type parameter. */
type IsUntyped<Types, Name> = [keyof Types] extends [never] ? true : string extends Name ? true : false

type ValueAt<Types, Keys, Other> = [Keys] extends [never] ? Other : Types[Keys & keyof Types]

/** The names that a glob of stars matches. */
type Names<Glob> = Glob extends `${infer Head}*${infer Tail}`
  ? Tail extends `*${string}`
    ? Names<`${Head}${Tail}`>
    : `${Head}${string}${Names<Tail>}`
  : Glob & string

/** The keys that match all that `Name` stands for. */
type Covering<Keys, Name> = Keys extends unknown ? ([Name] extends [Names<Keys>] ? Keys : never) : never

/** The keys that lie wholly inside a glob. */
type Inside<Keys, Glob> = Extract<Keys, Names<Glob>>

/** The keys that have no other inside them. */
type Narrowest<Keys, All = Keys> = Keys extends unknown
  ? [Exclude<Inside<All, Keys>, Covering<All, Keys>>] extends [never]
    ? Keys
    : never
  : never

/** A key that covers the pattern yields only to those inside the pattern. Without one, any overlap counts. */
type Reached<Keys, Pattern> =
  | Inside<Keys, Pattern>
  | ([Covering<Keys, Pattern>] extends [never]
      ? Overlapping<Keys, Pattern>
      : Narrowest<Covering<Keys, Pattern>>)

/** Two globs with stars share a name if their beginnings agree, and their ends. */
type Overlapping<Keys, Pattern> = Keys extends `${infer KeyHead}*${infer KeyRest}`
  ? Pattern extends `${infer Head}*${infer Rest}`
    ? [Nested<`${KeyHead}*`, `${Head}*`>, Nested<`*${AfterStars<KeyRest>}`, `*${AfterStars<Rest>}`>] extends [
        true,
        true,
      ]
      ? Keys
      : never
    : never
  : never

type Nested<A, B> = A extends Names<B> ? true : B extends Names<A> ? true : false

type AfterStars<Glob extends string> = Glob extends `${string}*${infer Tail}` ? AfterStars<Tail> : Glob

/** Widens `?` and classes to stars, which are all that types can match. */
type WithStars<Glob> = Glob extends `${infer Head}[${string}]${infer Tail}`
  ? WithStars<`${Head}*${Tail}`>
  : Glob extends `${infer Head}?${infer Tail}`
    ? WithStars<`${Head}*${Tail}`>
    : Glob
