import { useState } from "preact/hooks"
import type { Fields, Outcome } from "../data/action.ts"
import { type Api, ApiError, isUncertain, messageOf, query, useApi } from "../data/api.ts"
import { type Cluster, common, figure, isAlone, nodeName, useCluster } from "../data/cluster.ts"
import { BUFFER, MEMORY, type Settings, warnings, writeSettings } from "../data/limits.ts"
import { plural } from "../format.ts"
import { Dialog } from "../parts/dialog.tsx"
import { Field } from "../parts/field.tsx"
import { Problem } from "../parts/panel.tsx"

export function EditLimits() {
  const [open, setOpen] = useState(false)
  return (
    <>
      <button type="button" onClick={() => setOpen(true)}>
        Edit limits
      </button>
      {open && <LimitsDialog onClose={() => setOpen(false)} />}
    </>
  )
}

function LimitsDialog({ onClose }: { onClose: () => void }) {
  const api = useApi()
  const cluster = useCluster()
  const [settings] = useState(() => sharedSettings(cluster))
  const [question, setQuestion] = useState("")

  async function run(field: Fields): Promise<Outcome | undefined> {
    // Sending only what was edited leaves another operator's change to the other setting alone.
    const edits: Settings = {}
    for (const name of [BUFFER, MEMORY] as const) {
      const value = field(name).trim()
      if (value && value !== settings[name]) edits[name] = value
    }
    if (Object.keys(edits).length === 0)
      return { level: "good", text: "No limit was edited, so nothing was sent." }

    const reasons = warnings(edits, figure(cluster, ({ stats }) => stats?.clientMemory, Math.max)?.value ?? 0)
    if (question || reasons.length === 0) return applyToEach(api, cluster, edits)
    setQuestion(`${reasons.join(" ")} Apply anyway?`)
    return undefined
  }

  const field = (name: keyof Settings, help: string) => (
    <Field label={name} name={name} value={settings[name]} optional={!settings[name]}>
      {help} {!settings[name] && "The nodes differ: leave it empty for each to keep its own."}
    </Field>
  )

  return (
    <Dialog
      title="Slow-socket limits"
      confirm={question ? "Apply anyway" : "Apply"}
      danger={!!question}
      action={{ doing: "Applying the limits", run }}
      onInput={() => setQuestion("")}
      onClose={onClose}
    >
      <p class="muted">
        A change binds open sessions at once, on every node. It lasts until that node reloads or restarts.
      </p>
      {field(
        BUFFER,
        "Hard limit, soft limit and soft seconds for each session, as in 32mb 8mb 60. A size without a unit is in bytes, and 0 is off.",
      )}
      {field(MEMORY, "For all sessions of a node together. Those that hold most are closed first.")}
      <Problem level="warn" text={question} />
    </Dialog>
  )
}

/** The settings on which all nodes agree. */
function sharedSettings({ members }: Cluster): Settings {
  const all = members.flatMap(({ known }) => (known ? writeSettings(known.limits) : []))
  return { [BUFFER]: common(all.map((one) => one[BUFFER])), [MEMORY]: common(all.map((one) => one[MEMORY])) }
}

async function applyToEach(api: Api, cluster: Cluster, edits: Settings): Promise<Outcome> {
  const failures: string[] = []
  let applied = 0
  for (const member of cluster.members) {
    try {
      await api.request("PATCH", `limits${query({ node: member.id })}`, { body: JSON.stringify(edits) })
      applied++
    } catch (error) {
      // A refusal of the first request would be every node's, and the form can still mend it.
      const refused = error instanceof ApiError && [400, 403].includes(error.status)
      if (refused && applied + failures.length === 0) throw error
      const result = isUncertain(error) ? "has not confirmed them" : "is unchanged"
      failures.push(`Node ${nodeName(member)} ${result}: ${messageOf(error)}.`)
    }
  }
  if (cluster.partial) failures.push("Any nodes that could not be listed are unchanged.")

  if (failures.length === 0)
    return {
      level: "good",
      text: `The limits were applied${isAlone(cluster) ? "" : ` on all ${applied} nodes`}.`,
    }
  const lines = [
    `The limits are confirmed on ${applied} of ${plural(cluster.members.length, "node")}.`,
    ...failures,
  ]
  return { level: "warn", text: lines.map((line) => <p key={line}>{line}</p>) }
}
