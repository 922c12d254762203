import { CURRENT_ROW } from "./rows.ts"

/**
 * When the element with the focus goes, gives the focus to the nearest thing that is left:
 * the current row of its panel, the panel, or the view. Browsers would drop it to the top of the page.
 */
export function keepFocus() {
  /** The focused element, and then its ancestors. */
  let path: Element[] = []
  addEventListener("focusin", (event) => {
    path = event.composedPath().filter((target) => target instanceof Element)
  })

  new MutationObserver(() => {
    if (!path[0] || isShown(path[0])) return
    const panel = path.find((element) => element.matches(".panel") && isShown(element))
    const heir = panel?.querySelector(CURRENT_ROW) ?? panel ?? document.querySelector("main")
    if (heir instanceof HTMLElement) heir.focus({ preventScroll: true })
  }).observe(document.body, { subtree: true, childList: true, attributeFilter: ["hidden"] })
}

const isShown = (element: Element) => element.isConnected && !element.closest("[hidden]")
