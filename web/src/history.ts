import type { Member } from "./subscription.js"
import type { Message } from "./types.js"

/**
 * Histories on their way, by channel. Each is held until it is whole, since only then is it known which are
 * the last few, and whether the last one that a member heard is among them.
 */
export type Histories = Map<string, Message[]>

/** Until it is taken, a message's `age` is as of time 0, so that its wait here counts too. */
export function hold(histories: Histories, message: Message) {
  const messages = histories.get(message.channel) ?? []
  histories.set(message.channel, messages)
  messages.push(message)
  ;(message.age as number) -= Date.now()
}

export function take(histories: Histories, channel: string) {
  const messages = histories.get(channel)
  histories.delete(channel)
  if (messages) for (const message of messages) (message.age as number) += Date.now()
  return messages
}

/** The part of one channel's history that a member wants and has not heard. */
export function unheardOf(messages: Message[], { history, heard }: Member) {
  const last = messages.findIndex(({ channel, cursor }) => cursor && cursor === heard?.get(channel))
  return history ? messages.slice(last + 1).slice(-history) : []
}
