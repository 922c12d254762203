/** Calls the backend: a POST if there is a body, or else a GET. */
export async function api(path, body) {
  const headers = { "content-type": "application/json" }
  const response = await fetch(
    `/api/${path}`,
    body && { method: "POST", headers, body: JSON.stringify(body) },
  )
  if (!response.ok) throw Object.assign(new Error(await response.text()), { status: response.status })
  return response.json()
}
