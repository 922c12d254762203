// One declaration types connect, the hooks and the test gateway.
import { connect, type Message } from "@sluice/client"
import { SluiceProvider, useChannel, useClient, useLatest, usePattern, useSeries } from "@sluice/client/react"
import { createTestGateway } from "@sluice/client/testing"
import { typeOf } from "./same.js"

type Order = { item: string }
type Metrics = { "metrics.*": number }

declare module "@sluice/client" {
  interface Channels extends Metrics {
    "orders.*": Order
  }
}

function View({ id }: { id: string | undefined }) {
  typeOf(useChannel(`orders.${id}`)).is<readonly Message<Order>[]>(true)
  typeOf(useChannel(id ? `orders.${id}` : null)).is<readonly Message<Order>[]>(true)
  typeOf(useLatest(id === undefined ? id : "metrics.cpu")).is<number | undefined>(true)
  typeOf(usePattern("metrics.*")).is<ReadonlyMap<string, number>>(true)
  typeOf(useSeries("metrics.*").get("a")?.[0]?.data).is<number | undefined>(true)
  typeOf(useLatest("other")).is<unknown>(true)
  typeOf(useLatest<string>("orders.1")).is<string | undefined>(true)
  // @ts-expect-error An order is no number.
  useClient()?.publish("orders.1", 1)
  return null
}

connect("/ws").subscribe("orders.1", ({ data }) => typeOf(data).is<Order>(true))
// @ts-expect-error An order is no number.
createTestGateway().publish("orders.1", 1)

// A helper may still be generic in its payload.
export const useValue = <Data,>(channel: string): Data | undefined => useLatest<Data>(channel)

export const apps = [connect("/ws"), createTestGateway().connect("alice")].map((client) => (
  <SluiceProvider key={client.session} client={client}>
    <View id="1" />
  </SluiceProvider>
))

// @ts-expect-error The hooks would promise types that this client lacks.
export const narrower = <SluiceProvider client={connect<Metrics>("/ws")} />
