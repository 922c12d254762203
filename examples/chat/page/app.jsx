import { SluiceProvider, usePresence, useStatus, useWatch } from "@sluice/client/react"
import { useEffect, useState } from "react"
import { createRoot } from "react-dom/client"
import { api } from "./api.js"
import { Field, Form } from "./form.jsx"
import { Room } from "./room.jsx"

const ONLINE_SHOWN = 20

const whoAmI = () => api("me").catch(() => null)

function App() {
  const [me, setMe] = useState()
  useEffect(() => void whoAmI().then(setMe), [])

  // The login has ended, here or in another tab.
  function onError(error) {
    if (error.code === "closed" || error.cause?.status === 401) setMe(null)
    else console.error(error)
  }

  if (me === undefined) return null
  if (me === null) return <Login onDone={() => whoAmI().then(setMe)} />
  return (
    <SluiceProvider key={me.user} url={me.socketUrl} token={() => api("token")} onError={onError}>
      <Chat user={me.user} logOut={() => api("logout", {}).finally(() => setMe(null))} />
    </SluiceProvider>
  )
}

function Login({ onDone }) {
  return (
    <Form className="login" submit={(fields) => api("login", fields).then(onDone)}>
      <h1>Chat</h1>
      <p>A new name makes a new account.</p>
      <Field name="user" label="Name" autoComplete="username" autoCapitalize="none" />
      <Field name="password" label="Password" type="password" autoComplete="current-password" />
      <button type="submit">Log in</button>
    </Form>
  )
}

function Chat({ user, logOut }) {
  const [rooms, setRooms] = useState([])
  const [open, setOpen] = useState()
  const room = rooms.find(({ channel }) => channel === open)
  const status = useStatus()
  useWatch(`user.${user}`, () => api("rooms").then(setRooms))

  async function create({ title }) {
    const { channel } = await api("rooms", { title: title.trim() })
    setOpen(channel)
  }

  return (
    <div className="chat">
      <nav>
        <header>
          <h1>{user}</h1>
          <small role="status">{status === "connected" ? "" : `${status}…`}</small>
          <button type="button" onClick={logOut}>
            Log out
          </button>
        </header>
        <h2>Rooms</h2>
        {rooms.map(({ channel, title }) => (
          <button
            type="button"
            key={channel}
            aria-current={channel === open}
            onClick={() => setOpen(channel)}
          >
            {title}
          </button>
        ))}
        <Form submit={create}>
          <Field name="title" label="New room" maxLength={40} />
          <button type="submit">Create</button>
        </Form>
        <Online />
      </nav>
      {room ? (
        <Room key={room.channel} room={room} user={user} onBack={() => setOpen()} />
      ) : (
        <p className="hint">Open a room, or create one and invite someone.</p>
      )}
    </div>
  )
}

/** However many are online, the page is sent a few of them and their number. */
function Online() {
  const people = usePresence("online", { state: {}, limit: ONLINE_SHOWN })
  return (
    <section aria-label="Online">
      <h2>{people.total} online</h2>
      <ul>
        {people.map(({ id, user }) => (
          <li key={id} className="online">
            {user}
          </li>
        ))}
        {people.total > people.length && <li>and {people.total - people.length} more</li>}
      </ul>
    </section>
  )
}

createRoot(document.getElementById("app")).render(<App />)
