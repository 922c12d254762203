/** Calls the backend: a POST if there is a body, or else a GET. An error has a `status` if the backend answered. */
export async function api(path, body) {
  const post = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) }
  const request = { ...(body && post), signal: AbortSignal.timeout(15_000) }
  const response = await fetch(`/api/${path}`, request).catch(() => {
    throw new Error("The server did not answer.")
  })
  if (!response.ok) throw Object.assign(new Error(await response.text()), { status: response.status })
  return response.json()
}
