// Programs that give no types by channel.
import { type Client, connect, type Listener, type Message } from "@sluice/client"
import { type Name, useChannel, useLatest, usePattern, useSeries } from "@sluice/client/react"
import { typeOf } from "./same.js"

type Order = { item: string }
declare const name: Name
const client: Client = connect("/ws", { token: async ({ force }) => `${force}` })

client.subscribe("orders.1", ({ data }) => typeOf(data).is<unknown>(true))
client.subscribe<Order>("orders.1", ({ data }) => typeOf(data).is<Order>(true), { latest: true })
client.psubscribe<Order>("orders.*", ({ data }) => typeOf(data).is<Order>(true))
client.subscribe("orders.1", (message: Message<Order>) => message.data.item)
client.publish("anything", { at: "all" })

export function follow<Data, Channel extends string>(channel: Channel, listener: Listener<Data>, data: Data) {
  client.subscribe(channel, listener)
  client.psubscribe<Data>(channel, listener)
  client.publish(channel, data)
}

export function useAll<Data>() {
  typeOf(useChannel<Order>(name)).is<readonly Message<Order>[]>(true)
  typeOf(useChannel(null)).is<readonly Message[]>(true)
  typeOf(usePattern<number>("metrics.*")).is<ReadonlyMap<string, number>>(true)
  typeOf(useSeries<number>("metrics.*").get("a")?.[0]?.data).is<number | undefined>(true)
  const inferred: Order | undefined = useLatest("orders.1")
  const generic: Data | undefined = useLatest<Data>("orders.1")
  return [inferred, generic]
}

export const stub: Pick<Client, "subscribe" | "publish"> = {
  subscribe:
    <Data>(_channel: string, _listener: Listener<Data>) =>
    () => {},
  publish: async (_channel: string, _data: unknown) => ({ receivers: 0 }),
}
