import { type ChannelData, type Client, connect, type Message } from "@sluice/client"
import type { SluiceProviderProps } from "@sluice/client/react"
import { createTestGateway } from "@sluice/client/testing"
import { typeOf } from "./same.js"

type Order = { item: string }
type Line = { quantity: number }
interface Types {
  "orders.*": Order
  "orders.*.lines": Line
  "orders.count": number
  "org.*.cpu.*": number
  "org.*.name.*": string
  "*.alarm": "alarm"
  "metrics.up": boolean
  "metrics.load": number
}
declare const id: string
declare const serial: number
declare const either: "metrics.up" | "metrics.load"
const client = connect<Types>("/ws", { token: "" })

// The narrowest key decides.
client.subscribe("orders.42", ({ data }) => typeOf(data).is<Order>(true))
client.subscribe("orders.count", ({ data }) => typeOf(data).is<number>(true))
client.subscribe("orders.42.lines", ({ data }) => typeOf(data).is<Line>(true))
client.subscribe("orders.", ({ data }) => typeOf(data).is<Order>(true))
client.subscribe("org.a.b.cpu.0", ({ data }) => typeOf(data).is<number>(true))
client.subscribe(`orders.${id}`, ({ data }) => typeOf(data).is<Order>(true))
client.subscribe(`orders.${serial}.lines`, ({ data }) => typeOf(data).is<Line>(true))
client.subscribe(`org.${id}.name.${id}`, ({ data }) => typeOf(data).is<string>(true))
client.subscribe("orders.alarm", ({ data }) => typeOf(data).is<Order | "alarm">(true))
client.subscribe(either, ({ data }) => typeOf(data).is<boolean | number>(true))
typeOf(0 as ChannelData<{ "a**": 0 }, "a">).is<0>(true)
typeOf(0 as ChannelData<{ "*": 1; "a.*": 0 }, "a.1">).is<0>(true)

// What is not declared is unknown, and a type argument has the last word.
client.subscribe("order.42", ({ data }) => typeOf(data).is<unknown>(true))
client.subscribe(id, ({ data }) => typeOf(data).is<unknown>(true))
client.subscribe("other", (message: Message<Line>) => message)
client.subscribe<Line>("orders.42", ({ data }) => typeOf(data).is<Line>(true))
// @ts-expect-error The listener is for another type.
client.subscribe("orders.42", (message: Message<Line>) => message)

// A pattern gets all that it can match.
client.psubscribe("orders.*", ({ data }) => typeOf(data).is<Order | Line | number>(true))
client.psubscribe("orders.*.lines", ({ data }) => typeOf(data).is<Line>(true))
client.psubscribe("orders.eu-*", ({ data }) => typeOf(data).is<Order>(true))
client.psubscribe(`org.${id}.cpu.*`, ({ data }) => typeOf(data).is<number>(true))
client.psubscribe("org.1.*", ({ data }) => typeOf(data).is<number | string>(true))
client.psubscribe("metrics.*", ({ data }) => typeOf(data).is<boolean | number | "alarm">(true))
client.psubscribe("metrics.[a-z]p", ({ data }) => typeOf(data).is<boolean>(true))
client.psubscribe("metrics.??ad", ({ data }) => typeOf(data).is<number>(true))
client.psubscribe("*", ({ data }) => typeOf(data).is<Types[keyof Types]>(true))
client.psubscribe("other.*.x", ({ data }) => typeOf(data).is<unknown>(true))
// @ts-expect-error The listener is for only one of the types.
client.psubscribe("orders.*", (message: Message<Order>) => message)

client.publish(`orders.${id}`, { item: "tea" }, { echo: false })
client.publish("metrics.up", true)
client.publish("other", null)
// @ts-expect-error A field is missing.
client.publish(`orders.${id}`, {})
// @ts-expect-error The exact key decides.
client.publish("orders.count", { item: "tea" })
// @ts-expect-error It suits only one of the two channels.
client.publish(either, 1)

// Code that knows nothing of the types still takes the client.
export const plain: Client = client
export const props: SluiceProviderProps = { client }

const gateway = createTestGateway<Types>()
typeOf(gateway.connect("alice")).is<Client<Types>>(true)
typeOf(gateway.published("orders.*.lines")).is<Message<Line>[]>(true)
// @ts-expect-error The backend is held to the types too.
gateway.publish("orders.1", 1)
