// What the tests of openings share.

/** Publishes the numbers from `first` to `last` in one request. */
export const publishRange = (gateway, channel, first, last, pad = undefined) =>
  gateway.api(
    "POST",
    "/api/publish",
    range(first, last).map((number) => ({ channel, data: pad ? [number, pad] : number })),
  )

export const range = (first, last) => Array.from({ length: last - first + 1 }, (_, index) => first + index)

export const remove = (gateway, channel) => gateway.api("POST", "/api/publish", { channel, delete: true })

/** Breaks the link, and lets something happen that the page does not see. */
export async function whileAway(link, happen) {
  link.freeze()
  await happen()
  link.thaw()
  link.cut()
}

export const readHistory = async (gateway, query) => (await gateway.api("GET", `/api/history?${query}`)).items
