import { byId } from "./page.ts"

byId("url").textContent = new URL("api/publish", location.href).href
