import { useState } from "preact/hooks"
import { messageOf, useApi } from "../data/api.ts"
import { useSubmit } from "../data/submit.ts"
import { plural } from "../format.ts"
import { Field } from "../parts/field.tsx"
import { Panel, Problem } from "../parts/panel.tsx"

const { rawJSON } = JSON as JSON & { rawJSON(text: string): unknown }

/** Keeps each number as it was typed: a 64-bit id would not survive becoming a JavaScript number. */
function parseData(text: string): unknown {
  try {
    return JSON.parse(text, (_, value, context?: { source: string }) =>
      typeof value === "number" && context ? rawJSON(context.source) : value,
    )
  } catch (error) {
    throw new Error(`The data is not JSON; plain text needs double quotes. ${messageOf(error)}`)
  }
}

export function Publish() {
  const api = useApi()
  const [result, setResult] = useState("")

  const { onSubmit, busy, error } = useSubmit(async (field) => {
    setResult("")
    const data = parseData(field("data"))
    // What goes wrong with this short-lived connection also rejects the publish.
    const client = api.connect({ onError: () => {} })
    // Once connected, the client sends data as it is; before, it would keep a copy with rounded numbers.
    await new Promise(client.onStatus)
    const { receivers } = await client.publish(field("channel"), data).finally(() => client.close())
    setResult(`Published to ${plural(receivers, "receiver")}`)
  })

  return (
    <Panel
      title="Publish"
      note="Real subscribers receive it"
      actions={
        <span class="note" role="status">
          {result}
        </span>
      }
    >
      <form class="toolbar publish" onSubmit={onSubmit}>
        <Field label="Channel" name="channel" placeholder="room.1" />
        <Field label="Data, as JSON" name="data" placeholder='{"text": "hi"}' />
        <button type="submit" class="primary" aria-disabled={busy}>
          Publish
        </button>
      </form>
      <Problem text={error} />
    </Panel>
  )
}
