import { type Fields, type Outcome, useAction } from "../data/action.ts"
import { messageOf, useApi } from "../data/api.ts"
import { isAlone, useCluster } from "../data/cluster.ts"
import { plural } from "../format.ts"
import { Field } from "../parts/field.tsx"
import { Form } from "../parts/form.tsx"
import { Name } from "../parts/names.tsx"
import { Panel, Problem } from "../parts/panel.tsx"

/** The data goes as it was typed: a 64-bit id would not survive becoming a JavaScript number. */
function bodyOf(channel: string, data: string): string {
  try {
    JSON.parse(data)
  } catch (error) {
    throw new Error(`The data is not JSON; plain text needs double quotes. ${messageOf(error)}`)
  }
  return `{"channel":${JSON.stringify(channel)},"data":${data}}`
}

/** Without a `channel`, the form asks for one. */
export function Publish({ channel }: { channel?: string }) {
  const api = useApi()
  const alone = isAlone(useCluster())

  async function run(field: Fields): Promise<Outcome> {
    const name = channel ?? field("channel")
    const body = bodyOf(name, field("data"))
    const { receivers } = await api.request<{ receivers: number }>("POST", "publish", { body })
    const counted = alone ? "" : " on the node that took it, and any on other nodes"
    const text = (
      <>
        Published on <Name text={name} /> to {plural(receivers, "receiver")}
        {counted}.
      </>
    )
    return { level: "good", text }
  }

  const { submit, busy, error } = useAction({ doing: "Publishing", run })
  return (
    <Panel title="Publish" note="Real subscribers receive it">
      <Form class="toolbar publish" onSubmit={submit}>
        {!channel && <Field label="Channel" name="channel" placeholder="room.1" />}
        <Field label="Data, as JSON" name="data" placeholder='{"text": "hi"}' />
        <button type="submit" class="primary" aria-disabled={busy}>
          Publish
        </button>
      </Form>
      <Problem text={error} />
    </Panel>
  )
}
