import { SluiceProvider, usePresence, useStatus, useWatch } from "@sluice/client/react"
import { useEffect, useState } from "react"
import { createRoot } from "react-dom/client"
import { api } from "./api.js"
import { Field, Form } from "./form.jsx"
import { Room } from "./room.jsx"

const ONLINE_SHOWN = 20

/** Null only if the backend says that nobody is logged in. */
const whoAmI = () => api("me").catch((error) => (error.status === 401 ? null : Promise.reject(error)))

function App() {
  const [me, setMe] = useState()
  const [problem, setProblem] = useState("")
  useEffect(() => void whoAmI().then(setMe, ({ message }) => setProblem(message)), [])

  // The cause may be that the login has ended, here or in another tab.
  function onError(error) {
    setProblem((error.cause ?? error).message)
    whoAmI().then(setMe, console.error)
  }

  if (me === undefined) return <Banner>{problem && `${problem} Reload the page to try again.`}</Banner>
  if (me === null) return <Login onDone={() => whoAmI().then(setMe)} />
  return (
    <SluiceProvider key={me.user} url={me.socketUrl} token={() => api("token")} onError={onError}>
      <Status problem={problem} setProblem={setProblem} />
      <Chat user={me.user} logOut={() => api("logout", {}).then(() => setMe(null))} />
    </SluiceProvider>
  )
}

/** Above both the list and the room, since a phone shows only one of them. */
function Status({ problem, setProblem }) {
  const status = useStatus()
  useEffect(() => {
    if (status === "connecting" || status === "connected") setProblem("")
  }, [status, setProblem])
  const words = { reconnecting: "Reconnecting…", closed: "Disconnected. Reload the page to connect again." }
  return <Banner>{[words[status], problem].filter(Boolean).join(" ")}</Banner>
}

const Banner = (props) => <p className="banner" role="status" {...props} />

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
  const [problem, setProblem] = useState("")

  async function loadRooms() {
    setRooms(await api("rooms"))
    setProblem("")
  }
  // A load that fails is tried again.
  const onError = (error) => setProblem(`This list may be out of date. ${(error.cause ?? error).message}`)
  useWatch(`user.${user}`, loadRooms, { onError })

  async function create({ title }) {
    const { channel } = await api("rooms", { title: title.trim() })
    setOpen(channel)
  }

  return (
    <div className="chat">
      <nav>
        <header>
          <h1>{user}</h1>
          <Form submit={logOut}>
            <button type="submit">Log out</button>
          </Form>
        </header>
        <h2>Rooms</h2>
        {problem && <p role="alert">{problem}</p>}
        {rooms.map(({ channel, title }) => (
          <button
            type="button"
            key={channel}
            dir="auto"
            aria-current={channel === open}
            onClick={() => setOpen(channel)}
          >
            {title}
          </button>
        ))}
        <Form submit={create}>
          <Field name="title" label="New room" />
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
      {/* You are in any list that is known. */}
      <h2>{people.total > 0 ? `${people.total} online` : "Who is online is not known"}</h2>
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
