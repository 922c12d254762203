import { useState } from "preact/hooks"
import { useApi } from "../data/api.ts"
import { useSubmit } from "../data/submit.ts"
import type { LimitSettings, Limits } from "../data/types.ts"
import { formatBytes } from "../format.ts"
import { Dialog } from "../parts/dialog.tsx"
import { Field } from "../parts/field.tsx"
import { Problem } from "../parts/panel.tsx"

const BUFFER = "client-output-buffer-limit"
const MEMORY = "maxmemory-clients"

/** Names the marks on the backlog bars. */
export function LimitLegend({ limits: { soft, softSeconds, hard } }: { limits: Limits }) {
  return (
    <>
      <span class="legend soft">Soft limit {soft ? `${formatBytes(soft)} for ${softSeconds} s` : "off"}</span>
      <span class="legend hard">Hard limit {hard ? formatBytes(hard) : "off"}</span>
    </>
  )
}

export function EditLimits() {
  const api = useApi()
  const [settings, setSettings] = useState<LimitSettings>()
  const open = useSubmit(async () => setSettings(await api.request<LimitSettings>("GET", "limits")))

  async function save(field: (name: string) => string) {
    // Sending only what was edited leaves another operator's change to the other setting alone.
    const edits = ([BUFFER, MEMORY] as const)
      .map((name) => [name, field(name).trim()] as const)
      .filter(([name, value]) => value !== settings?.[name])
    if (edits.length > 0) await api.request("PATCH", "limits", Object.fromEntries(edits))
  }

  return (
    <>
      <form class="actions" onSubmit={open.onSubmit}>
        <Problem text={open.error} />
        <button type="submit">Edit limits</button>
      </form>
      {settings && (
        <Dialog
          title="Slow-socket limits"
          confirm="Apply"
          onConfirm={save}
          onClose={() => setSettings(undefined)}
        >
          <p class="muted">A change binds open sessions at once, and lasts until this gateway restarts.</p>
          <Field label={BUFFER} name={BUFFER} defaultValue={settings[BUFFER]}>
            Hard limit, soft limit and soft seconds, for each session. A size of 0 is off.
          </Field>
          <Field label={MEMORY} name={MEMORY} defaultValue={settings[MEMORY]}>
            For all sessions together. Those that hold most are closed first.
          </Field>
        </Dialog>
      )}
    </>
  )
}
