import { useClient } from "@sluice/client/react"
import { useCallback, useEffect, useState } from "react"
import { api } from "./api.js"

const SHOWN = 200

/** A kick is no fault: the room is about to leave the list. */
export const onError = (error) => error.code === "forbidden" || console.error(error)

/** The stored messages and the live ones, each once and in order, and one's own that are not known to be stored. */
export function useMessages(channel) {
  const client = useClient()
  const [messages, setMessages] = useState([])
  const [unconfirmed, setUnconfirmed] = useState([])
  const [incomplete, setIncomplete] = useState(false)

  const add = useCallback((...more) => {
    setMessages((known) => {
      const byId = new Map([...known, ...more].map((message) => [message.id, message]))
      return [...byId.values()].sort((a, b) => a.id - b.id).slice(-SHOWN)
    })
    setUnconfirmed((own) => own.filter(({ key }) => !more.some((message) => message.key === key)))
  }, [])

  const load = useCallback(async () => {
    const stored = await api(`rooms/${channel}/messages`).catch(console.error)
    setIncomplete(!stored)
    if (stored) add(...stored)
  }, [channel, add])

  // With `resumed`, the first load too waits until delivery works, so nothing falls between the two.
  useEffect(
    () => client?.subscribe(channel, ({ data }) => add(data), { resumed: true, onGap: load, onError }),
    [client, channel, add, load],
  )

  /** The backend stores one message for a key, so sending it again is safe. */
  async function send({ text, key = crypto.randomUUID() }) {
    setUnconfirmed((own) => [...own.filter((message) => message.key !== key), { key, text }])
    const query = client?.session ? `?${new URLSearchParams({ session: client.session })}` : ""
    try {
      add(await api(`rooms/${channel}/messages${query}`, { text, key }))
    } catch (error) {
      // Unless the backend has refused it, only the answer may have been lost.
      const failure = error.status < 500 ? `Not sent. ${error.message}` : "Perhaps sent."
      setUnconfirmed((own) => own.map((message) => (message.key === key ? { key, text, failure } : message)))
    }
  }

  return { messages, unconfirmed, incomplete, load, send }
}
