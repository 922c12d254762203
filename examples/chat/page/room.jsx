import { useClient, useTyping } from "@sluice/client/react"
import { useCallback, useEffect, useState } from "react"
import { api } from "./api.js"
import { Field, Form } from "./form.jsx"

const SHOWN = 200
const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "short" })

/** A kick is no fault: the room is about to leave the list. */
const onError = (error) => error.code === "forbidden" || console.error(error)

/** The stored messages and the live ones, each once and in order. */
function useMessages(channel) {
  const client = useClient()
  const [messages, setMessages] = useState([])

  const add = useCallback((...more) => {
    setMessages((known) => {
      const byId = new Map([...known, ...more].map((message) => [message.id, message]))
      return [...byId.values()].sort((a, b) => a.id - b.id).slice(-SHOWN)
    })
  }, [])

  useEffect(() => {
    const load = () => api(`rooms/${channel}/messages`).then((stored) => add(...stored), console.error)
    // With `resumed`, the first load too waits until delivery works, so nothing falls between the two.
    return client?.subscribe(channel, ({ data }) => add(data), { resumed: true, onGap: load, onError })
  }, [client, channel, add])

  async function send(text) {
    const query = client?.session ? `?${new URLSearchParams({ session: client.session })}` : ""
    add(await api(`rooms/${channel}/messages${query}`, { text }))
  }

  return [messages, send]
}

export function Room({ room, user, onBack }) {
  const [messages, send] = useMessages(room.channel)
  const typing = useTyping(room.channel, { onError })
  const typists = typing.people.map(({ user }) => user)

  function submit({ text }) {
    typing.clear()
    return send(text.trim())
  }

  return (
    <main>
      <header>
        <button type="button" className="back" aria-label="Back to the rooms" onClick={onBack}>
          ←
        </button>
        <h1>{room.title}</h1>
      </header>
      <Members room={room} user={user} />
      <div role="log">
        <div>
          {messages.map(({ id, user: author, text, time }) => (
            <article key={id} className={author === user ? "own" : undefined}>
              <small>
                {author} · {clock.format(time)}
              </small>
              <p>{text}</p>
            </article>
          ))}
        </div>
      </div>
      <small className="typing">
        {typists.length > 0 && `${typists.join(", ")} ${typists.length === 1 ? "is" : "are"} typing…`}
      </small>
      <Form submit={submit}>
        <Field name="text" label="Message" maxLength={2000} onChange={typing.keystroke} />
        <button type="submit">Send</button>
      </Form>
    </main>
  )
}

function Members({ room: { channel, members, owner }, user }) {
  return (
    <section className="members" aria-label="Members">
      {members.map((member) => (
        <Form key={member} className="member" submit={() => api(`rooms/${channel}/kick`, { user: member })}>
          {member}
          {user === owner && member !== owner && (
            <button type="submit" aria-label={`Remove ${member}`}>
              ×
            </button>
          )}
        </Form>
      ))}
      <Form submit={(fields) => api(`rooms/${channel}/invite`, fields)}>
        <Field name="user" label="Someone's name" autoCapitalize="none" />
        <button type="submit">Invite</button>
      </Form>
    </section>
  )
}
