import type { SluiceError, Status } from "@sluice/client"

export const byId = (id: string) => document.getElementById(id) as HTMLElement

export function showStatus(status: Status) {
  byId("status").textContent = document.body.dataset.status = status
  if (status === "connected") byId("problem").textContent = ""
}

export function showError({ message, cause }: SluiceError) {
  const advice = document.body.dataset.status === "closed" ? " Reload the page to connect again." : ""
  byId("problem").textContent = `Error: ${cause instanceof Error ? cause.message : message}.${advice}`
}
