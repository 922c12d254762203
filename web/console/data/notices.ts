import { type ComponentChildren, createContext } from "preact"
import { useCallback, useContext, useState } from "preact/hooks"

const MOST_NOTICES = 20

/** Something that has happened. It stays until it is dismissed, or news of its subject comes. A success gives way to any news. */
export interface Notice {
  subject: string
  level: "good" | "warn" | "bad"
  text: ComponentChildren
}

export type Posted = Notice & { time: number }

export function useNotices() {
  const [notices, setNotices] = useState<Posted[]>([])
  const notify = useCallback((notice: Notice) => {
    const lasts = ({ subject, level }: Posted) => subject !== notice.subject && level !== "good"
    setNotices((all) => [{ ...notice, time: Date.now() }, ...all.filter(lasts)].slice(0, MOST_NOTICES))
  }, [])
  return { notices, notify, dismiss: () => setNotices([]) }
}

export const NotifyContext = createContext((_: Notice) => {})
export const useNotify = () => useContext(NotifyContext)
