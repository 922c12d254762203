// A tab that renders hooks.
import { buildSync } from "esbuild"

/** React's development build, in which StrictMode runs every effect twice, and the hooks, as globals. */
const bundle = buildSync({
  stdin: {
    resolveDir: import.meta.dirname,
    contents: `
      import * as React from "react"
      import { createRoot, hydrateRoot } from "react-dom/client"
      import * as hooks from "../src/react/index.ts"
      Object.assign(window, { React, createRoot, hydrateRoot, ...hooks })`,
  },
  bundle: true,
  write: false,
}).outputFiles[0].text

/** Runs in the page. `render(props)` shows what `useView(props)` returns, and `render()` unmounts. */
function prepare() {
  const { Activity, createElement, StrictMode, useEffect } = React
  const root = createRoot(document.body.appendChild(document.createElement("main")))
  // biome-ignore lint/correctness/noComponentHookFactories: this function is the whole of the page's script.
  function View(props) {
    const value = useView(props)
    useEffect(() => note("commits")(JSON.stringify(value)))
    return JSON.stringify(value)
  }
  window.render = (props) => {
    const options = { url: wsUrl, token: (request) => token(request), onError: note("errors") }
    const view = createElement(Activity, { mode: props?.mode }, createElement(View, props))
    const app = props && createElement(SluiceProvider, options, view)
    root.render(createElement(StrictMode, null, app))
  }
}

export async function reactTab(tab, expect, claims = {}) {
  const page = await tab(claims)
  await page.page.addScriptTag({ content: bundle })
  await page.run(prepare)
  return {
    ...page,
    shows: (value) => expect.poll(() => page.page.textContent("main")).toBe(JSON.stringify(value)),
  }
}
