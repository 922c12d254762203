import { defineConfig } from "vitest/config"

/** The files that do not run again with WebSockets blocked, and why. A single test says so itself, with `skip`. */
const NOT_OVER_THE_FALLBACK = {
  "test/manual/*.test.ts": "the manual starts its own gateways",
  "test/transports.test.ts": "it blocks and unblocks WebSockets itself",
  "test/deflate.test.ts": "only WebSockets are compressed",
  "test/firefox.test.ts": "it has HTTP among its own ways to connect",
  "test/sse.test.ts": "it uses EventSource, and not the client",
  "test/console*.test.ts": "they set up their own nodes and proxies",
  "test/demos.test.ts": "the demos need --dev, which is for one machine with no proxy",
  "test/chat-example.test.ts": "the example starts its own gateway",
  "test/testing-*.test.ts": "the in-memory gateway models WebSockets",
  "test/package.test.ts": "it tests the packaging",
}

export default defineConfig({
  test: {
    globalSetup: "test/setup.ts",
    testTimeout: 120_000,
    hookTimeout: 120_000,
    // Well above the client's longest back-off, which is 20 seconds.
    expect: { poll: { timeout: 30_000, interval: 25 } },
    execArgv: ["--experimental-websocket"], // Node 20 has a WebSocket only with this.
    maxWorkers: 2,
    maxConcurrency: 3,
    projects: [
      { extends: true, test: { name: "test", include: ["test/**/*.test.ts"] } },
      {
        extends: true,
        test: {
          name: "fallback",
          include: ["test/**/*.test.ts"],
          exclude: Object.keys(NOT_OVER_THE_FALLBACK),
          env: { SLUICE_TEST_FALLBACK: "1" },
        },
      },
      { extends: true, test: { name: "bench", include: ["test/**/*.bench.ts"], fileParallelism: false } },
    ],
  },
})
