// A user's component tests. package.test.ts runs them under jsdom, against the packed tarball.
import {
  SluiceProvider,
  useChannel,
  useClient,
  usePresence,
  useSeries,
  useStatus,
  useTyping,
  useWatch,
} from "@sluice/client/react"
import { createTestGateway, type TestGateway } from "@sluice/client/testing"
import { act, cleanup, fireEvent, render, renderHook, screen } from "@testing-library/react"
import { type ReactNode, StrictMode } from "react"
import { afterEach, beforeEach, describe, expect, test, vi } from "vitest"

declare module "@sluice/client" {
  interface Channels {
    "room.*": { text: string }
    "metrics.*": number
  }
}

const channels = [{ match: "metrics.*", keep: 3 }]
let gateway: TestGateway

function signedIn(user: string) {
  const client = gateway.connect(user)
  const wrapper = ({ children }: { children: ReactNode }) => (
    <StrictMode>
      <SluiceProvider client={client}>{children}</SluiceProvider>
    </StrictMode>
  )
  return { wrapper }
}

function Room() {
  const client = useClient()
  const texts = useChannel("room.1").map(({ data }) => data.text)
  return (
    <button type="button" onClick={() => client?.publish("room.1", { text: "hi" })}>
      {useStatus()}: {texts.join()}
    </button>
  )
}

const useRoom = () => ({ here: usePresence("room.1", { state: {} }), typing: useTyping("room.1") })

beforeEach(() => void vi.spyOn(console, "error"))

afterEach(async () => {
  await Promise.resolve() // What a test has left under way gets its chance to warn.
  cleanup()
  gateway.close()
  const warnings = vi.mocked(console.error).mock.calls.slice()
  const timers = vi.isFakeTimers() ? vi.getTimerCount() : 0
  vi.useRealTimers().restoreAllMocks()
  expect([warnings, timers]).toEqual([[], 0])
})

describe.each([
  ["real", "the gateway"],
  ["real", "the test"],
  ["fake", "the gateway"],
  ["fake", "the test"],
])("with %s timers, where %s calls act", (timers, actor) => {
  const run = (step: () => Promise<unknown>) => (actor === "the test" ? act(step) : step())

  beforeEach(() => {
    if (timers === "fake") vi.useFakeTimers()
    gateway = createTestGateway(actor === "the gateway" ? { channels, act } : { channels })
  })

  test("a component shows what is published, and publishes", async () => {
    render(<Room />, signedIn("alice"))
    await run(() => gateway.publish("room.1", { text: "welcome" }))
    expect(screen.getByRole("button").textContent).toBe("connected: welcome")
    fireEvent.click(screen.getByRole("button"))
    await run(gateway.settle)
    expect(screen.getByRole("button").textContent).toBe("connected: welcome,hi")
    expect(gateway.published("room.*").at(-1)).toEqual({
      channel: "room.1",
      from: "alice",
      data: { text: "hi" },
    })
  })

  test("a series opens with history, and drops a deleted channel", async () => {
    for (const value of [1, 2, 3, 4]) await gateway.publish("metrics.cpu", value)
    const { result } = renderHook(() => useSeries("metrics.*"), signedIn("alice"))
    await run(() => gateway.publish("metrics.cpu", 5))
    expect(result.current.get("metrics.cpu")?.map(({ data }) => data)).toEqual([2, 3, 4, 5])
    await run(() => gateway.delete("metrics.cpu"))
    expect(result.current.size).toBe(0)
  })

  test("an outage shows in the status, and ends with a gap and a refetch", async () => {
    const [onGap, refetch] = [vi.fn(), vi.fn()]
    const { result } = renderHook(() => {
      useChannel("room.1", { onGap })
      useWatch("room.2", refetch)
      return useStatus()
    }, signedIn("alice"))
    await run(() => gateway.disconnect())
    expect([result.current, onGap.mock.calls.length, refetch.mock.calls.length]).toEqual([
      "reconnecting",
      0,
      1,
    ])
    await run(() => gateway.reconnect())
    expect([result.current, onGap.mock.calls.length, refetch.mock.calls.length]).toEqual(["connected", 1, 2])
  })

  test("two users see each other come, type and go", async () => {
    const alice = renderHook(useRoom, signedIn("alice"))
    const bob = renderHook(useRoom, signedIn("bob"))
    bob.result.current.typing.keystroke()
    await run(gateway.settle)
    expect(alice.result.current.here.map(({ user }) => user)).toEqual(["alice", "bob"])
    expect(alice.result.current.typing.people.map(({ user }) => user)).toEqual(["bob"])
    bob.unmount()
    await run(gateway.settle)
    expect([alice.result.current.here.total, alice.result.current.typing.people]).toEqual([1, []])
  })
})

test("findBy needs no settle", async () => {
  gateway = createTestGateway()
  render(<Room />, signedIn("alice"))
  fireEvent.click(screen.getByRole("button"))
  expect((await screen.findByText(/hi/, {}, { timeout: 20_000 })).textContent).toBe("connected: hi")
})

test("a test that awaits nothing brings no warning", () => {
  gateway = createTestGateway({ act })
  render(<Room />, signedIn("alice"))
  expect(screen.getByRole("button").textContent).toBe("connecting: ")
})

test("what a fake timer starts is rendered too", async () => {
  vi.useFakeTimers()
  gateway = createTestGateway({ act })
  const { result } = renderHook(() => useTyping("room.1"), signedIn("alice"))
  gateway
    .connect("bob")
    .typing("room.1", () => {})
    .keystroke()
  await gateway.settle()
  expect(result.current.people).toHaveLength(1)
  vi.advanceTimersByTime(3000)
  await gateway.settle()
  expect(result.current.people).toEqual([])
})
