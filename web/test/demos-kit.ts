// What the tests of the demos and of the chat example ask of a page's layout.
import { expect } from "vitest"

export const PHONE = { width: 320, height: 568 }
export const TURNED = { width: 568, height: 320 }
export const HEBREW = "שלום, אני משתמש ב-Sluice היום!"

/** Polls whether the whole element shows: in the window, and not scrolled out of its box. */
export function inView(locator) {
  const shownPart = (element) =>
    new Promise((resolve) => {
      const observer = new IntersectionObserver(([{ intersectionRatio }]) => {
        observer.disconnect()
        resolve(intersectionRatio)
      })
      observer.observe(element)
    })
  return expect.poll(async () => (await locator.evaluate(shownPart)) > 0.95)
}

export const overflowOf = (page) => page.evaluate(() => document.documentElement.scrollWidth - innerWidth)

export const hasEllipsis = (locator) =>
  locator.evaluate(
    (element) =>
      element.scrollWidth > element.clientWidth && getComputedStyle(element).textOverflow === "ellipsis",
  )

/** Whether an element's first letter stands to the right of its last word. */
export const startsAtTheRight = (locator) =>
  locator.evaluate(({ firstChild: text }) => {
    function leftOf(index) {
      const range = new Range()
      range.setStart(text, index)
      range.setEnd(text, index + 1)
      return range.getBoundingClientRect().left
    }
    return leftOf(0) > leftOf(text.length - 2)
  })

/** The texts of the elements that overlap another of them, or that their parent or their own box cuts off. */
export const collisionsOf = (locator) =>
  locator.evaluateAll((elements) => {
    const overlap = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom
    const box = (element) => element.getBoundingClientRect()
    const collides = (one) =>
      one.scrollWidth > one.clientWidth ||
      box(one).right > box(one.parentElement).right ||
      elements.some((other) => other !== one && overlap(box(one), box(other)))
    return elements.filter(collides).map((element) => element.textContent)
  })
