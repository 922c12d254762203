import { type Fields, useAction } from "../data/action.ts"
import { createApi, messageOf } from "../data/api.ts"
import { Field } from "../parts/field.tsx"
import { Form } from "../parts/form.tsx"
import { Problem } from "../parts/panel.tsx"

/** `refusal` says why the last token stopped working. `onToken` gets only a token that the gateway accepts. */
export function SignIn({ refusal, onToken }: { refusal: string; onToken: (token: string) => void }) {
  async function run(field: Fields) {
    // A token copied from a terminal or a header comes wrapped, padded or with its scheme.
    const token = field("token").replace(/^\s*bearer\s|\s/gi, "")
    if (!/^[\w.-]+$/.test(token)) throw new Error("A token holds only letters, digits, dots, - and _")
    await createApi(token)
      .request("GET", "stats")
      .catch((error) => {
        // A check changes nothing, so even silence is a plain failure.
        throw new Error(messageOf(error))
      })
    onToken(token)
    return undefined
  }

  const { submit, busy, error } = useAction({ doing: "Signing in", run })

  return (
    <main class="sign-in">
      <Form class="panel stack" onSubmit={submit}>
        <img src="console/icon.svg" alt="" width="40" height="40" />
        <h1>Sluice console</h1>
        <p class="muted">Sign in with an admin token. To make one, run this with the gateway's key:</p>
        <code class="command">sluice token --sub operator --admin</code>
        <Field label="Admin token" name="token" type="password" focused />
        <Problem text={error || (refusal && `Signed out: ${refusal}`)} />
        <button type="submit" class="primary" aria-disabled={busy}>
          Sign in
        </button>
        <p class="note">The token is forgotten when this tab closes.</p>
      </Form>
    </main>
  )
}
