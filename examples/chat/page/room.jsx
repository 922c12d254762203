import { useTyping } from "@sluice/client/react"
import { useRef } from "react"
import { api } from "./api.js"
import { Field, Form } from "./form.jsx"
import { onError, useMessages } from "./messages.js"

const MAX_LENGTH = 2000
const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "short" })

export function Room({ room, user, onBack }) {
  const { messages, unconfirmed, incomplete, load, send } = useMessages(room.channel)
  const typing = useTyping(room.channel, { onError })
  const typists = typing.people.map(({ user }) => user)
  const log = useRef()

  async function submit(fields) {
    const text = fields.text.trim()
    typing.clear()
    // The field's `maxLength` would cut a pasted text short without a word.
    if (text.length > MAX_LENGTH) throw new Error(`Not sent: a message is at most ${MAX_LENGTH} characters.`)
    if (!text) return
    log.current.scrollTop = 0 // The log is reversed, so this is its end.
    await send({ text })
  }

  return (
    <main>
      <header>
        <button type="button" className="back" aria-label="Back to the rooms" onClick={onBack}>
          ←
        </button>
        <h1 dir="auto">{room.title}</h1>
      </header>
      <Members room={room} user={user} />
      <div role="log" ref={log}>
        <div>
          {messages.map(({ id, user: author, text, time }) => (
            <article key={id} className={author === user ? "own" : undefined}>
              <small>
                {author} · {clock.format(time)}
              </small>
              <p dir="auto">{text}</p>
            </article>
          ))}
          {unconfirmed.map(({ key, text, failure }) => (
            <article key={key} className="own unconfirmed">
              <p dir="auto">{text}</p>
              {failure ? (
                <Retry action={() => send({ text, key })} label="Send again">
                  {failure}
                </Retry>
              ) : (
                <small>Sending…</small>
              )}
            </article>
          ))}
        </div>
      </div>
      {incomplete && (
        <Retry action={load} label="Load again">
          Messages may be missing.
        </Retry>
      )}
      <small className="typing">
        <span>{typists.join(", ")}</span>
        {typists.length > 0 && ` ${typists.length === 1 ? "is" : "are"} typing…`}
      </small>
      <Form submit={submit}>
        <Field name="text" label="Message" onChange={typing.keystroke} />
        <button type="submit">Send</button>
      </Form>
    </main>
  )
}

const Retry = ({ action, label, children }) => (
  <Form className="retry" submit={action}>
    {children}
    <button type="submit">{label}</button>
  </Form>
)

function Members({ room: { channel, members, owner }, user }) {
  return (
    <section className="members" aria-label="Members">
      {members.map((member) => (
        <Form key={member} className="member" submit={() => api(`rooms/${channel}/kick`, { user: member })}>
          <span>{member}</span>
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
