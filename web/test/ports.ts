// Ports for programs that bind them later, or again after a restart.
import { randomInt } from "node:crypto"
import { once } from "node:events"
import { createServer } from "node:net"

// These ports and their locks lie below those that the kernel hands out, so no other socket is given one meanwhile.
const FIRST = 11_000
const COUNT = 10_000

/** Gives a server on the port, or nothing if the port is taken. */
function bind(port) {
  const server = createServer().listen(port, "127.0.0.1")
  return once(server, "listening").then(
    () => server,
    () => undefined,
  )
}

export async function isFree(port) {
  const server = await bind(port)
  if (server) await once(server.close(), "close")
  return !!server
}

/** Gives a port that no other test gets while this process lives. A second port, which stays bound, is its lock. */
export async function reservePort() {
  for (;;) {
    const port = FIRST + randomInt(COUNT)
    const lock = await bind(port + COUNT)
    if (lock?.unref() && (await isFree(port))) return port
  }
}
