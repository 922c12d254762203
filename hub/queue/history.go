package queue

import (
	"cmp"

	"github.com/tidwall/btree"
)

// A history is a snapshot of many messages for each key, in the order of the keys. A key is opened once its stored messages
// have been written, and until then its live ones are held. Those are newer than any page, or repeat the end of one, since reads settle.
//
// What is held for a slow reader is shed when it grows large. It has been stored too, so the later pages should cover it.
// If one does not, the reader is told of a gap, and from then on the slow-socket rules alone bound what is held.
type history struct {
	opened  string // the keys before this one
	held    btree.Map[string, *heldKey]
	bytes   int  // in held
	started bool // Start has been called, so its pages will be sent
	reading bool // a page is being read
	hasShed bool // since the last page began

	shedFrom  btree.Map[string, uint64] // the first Seq shed for each key, or 0 if that had none
	written   string                    // the last key that a page has begun
	neverShed bool                      // once a page has failed to cover what was shed
}

type heldKey struct {
	from   uint64 // the first Seq among the values, or 0
	first  uint64 // that of the first value
	values []value
}

const (
	// AfterAll is later than any key, since those are UTF-8.
	AfterAll = "\xff"
	// maxHeld, or a quarter of the lower limit if that is less, is the most that is held for a reader that is behind.
	maxHeld = 2 << 20
)

// Stored is a Run of stored messages.
type Stored interface {
	Run
	Part(from, to int) *Delivery
}

// oneOf is a single message of a run.
type oneOf struct {
	run   Run
	index int
}

func (o oneOf) Len() int          { return 1 }
func (o oneOf) Key(int) string    { return o.run.Key(o.index) }
func (o oneOf) Seq(int) uint64    { return o.run.Seq(o.index) }
func (o oneOf) All() *Delivery    { return o.run.One(o.index) }
func (o oneOf) One(int) *Delivery { return o.run.One(o.index) }

// hold reports false if none of the run has to wait. Otherwise it has held or delivered all of it.
// With own, the reader has sent the messages itself, so only their places are held.
func (l *Latest) hold(run Run, own bool) bool {
	f := l.snapshot
	if f == nil || f.history == nil {
		return false
	}
	waits := func(i int) bool {
		return run.Key(i) >= f.history.opened && (run.Seq(i) != 0 || l.opening.Kept(run.Key(i)))
	}
	first, length := 0, run.Len()
	for first < length && !waits(first) {
		first++
	}
	for i := 0; first < length && i < length && !l.ended; i++ {
		switch {
		case i >= first && waits(i):
			f.holdOne(oneOf{run, i}, own)
		case !own:
			l.deliver(oneOf{run, i})
		}
	}
	return first < length
}

func (f *Feed) holdOne(m oneOf, own bool) {
	q, h, key := f.queue, f.history, m.Key(0)
	if f.latest.lossless && h.started && !h.neverShed && h.mustShed(q) {
		h.shed(q)
	}
	k, known := h.held.Get(key)
	if !known {
		k = &heldKey{first: m.Seq(0)}
		h.held.Set(key, k)
	} else if !f.latest.lossless {
		h.drop(k)
	}
	v := value{owner: f.latest, key: key}
	if q.charge(valueOverhead + len(key)); !own {
		v.set(m.All().Detached())
	}
	h.bytes += v.newest.Size
	k.from, k.values = cmp.Or(k.from, m.Seq(0)), append(k.values, v)
}

// mustShed allows more for a reader that keeps up, and during a read, which shedding would make useless.
func (h *history) mustShed(q *Queue) bool {
	limit := q.group.limits.Load().Buffer
	if h.reading || !q.behind {
		return limit.Soft.Reached(h.bytes) || limit.Hard.Reached(2*h.bytes)
	}
	size := q.latest.size
	return size >= maxHeld || limit.Soft.Reached(4*size) || limit.Hard.Reached(4*size)
}

func (h *history) drop(k *heldKey) {
	for i := range k.values {
		v := &k.values[i]
		h.bytes -= v.newest.Size
		v.set(Delivery{})
		v.owner.queue.charge(-valueOverhead - len(v.key))
	}
	k.from, k.values = 0, k.values[:0]
}

func (h *history) shed(q *Queue) {
	h.hasShed = true
	for h.held.Len() > 0 {
		key, k, _ := h.held.PopMin()
		if _, known := h.shedFrom.Get(key); !known {
			h.shedFrom.Set(key, k.first)
			q.charge(valueOverhead + len(key))
		}
		h.drop(k)
	}
}

// forgetShed forgets what was shed for the keys before one.
func (h *history) forgetShed(q *Queue, before string) {
	for key, _, found := h.shedFrom.Min(); found && key < before; key, _, found = h.shedFrom.Min() {
		h.shedFrom.PopMin()
		q.charge(-valueOverhead - len(key))
	}
}

// coversShed reports whether a page goes back to all that was shed for its keys.
func (h *history) coversShed(runs []Stored, next string) bool {
	if h.shedFrom.Len() == 0 {
		return true
	}
	first := map[string]uint64{}
	for _, run := range runs {
		for i := range run.Len() {
			first[run.Key(i)] = cmp.Or(first[run.Key(i)], run.Seq(i))
		}
	}
	whole := true
	h.shedFrom.Scan(func(key string, from uint64) bool {
		seq, inPage := first[key]
		if key >= next && !inPage {
			return false
		}
		whole = key == h.written || seq != 0 && seq <= from
		return whole
	})
	return whole
}

func (f *Feed) dropHeld() {
	if h := f.history; h != nil {
		for h.held.Len() > 0 {
			_, k, _ := h.held.PopMin()
			h.drop(k)
		}
		h.forgetShed(f.queue, AfterAll)
	}
}

// ReplaceWith ends a subscription, which may be nil, for one that replaces it, and queues the values that wait.
// What its history holds goes on waiting for the successor's, if that is a history. Otherwise it is lost, which ReplaceWith reports.
func (l *Latest) ReplaceWith(successor *Feed) (lost bool) {
	if l == nil {
		return false
	}
	l.queue.mu.Lock()
	defer l.queue.mu.Unlock()
	if f := l.snapshot; f != nil && f.history != nil {
		if h := f.history; successor == nil || successor.history == nil {
			lost = h.held.Len()+h.shedFrom.Len() > 0
		} else {
			successor.history, f.history = &history{held: h.held, bytes: h.bytes, shedFrom: h.shedFrom}, new(history)
		}
	}
	l.end(true)
	l.queue.checkLimits()
	return lost
}

// release opens the keys before one.
func (f *Feed) release(before string) {
	q, h := f.queue, f.history
	h.opened = max(h.opened, before)
	h.forgetShed(q, h.opened)
	for key, k, found := h.held.Min(); found && key < h.opened; key, k, found = h.held.Min() {
		for i := range k.values {
			if d := &k.values[i].newest; d.Head != nil {
				q.wake(q.pushLive(d))
			}
		}
		h.drop(k)
		h.held.PopMin()
	}
}

// BeginPage comes before a history's source reads. If it reports true, only a read that begins later will do.
func (f *Feed) BeginPage() (mustBeFresh bool) {
	f.queue.mu.Lock()
	defer f.queue.mu.Unlock()
	h := f.history
	mustBeFresh, h.hasShed, h.reading = h.hasShed, false, true
	return mustBeFresh
}

// DeliverHistory writes a page, which has all that is stored before the key next, and perhaps some of that.
// It returns the first key that is not opened. That is before next if the feed is full, and after it if the page reaches next's held messages.
// It returns "" if the page has to be read again, and lost if the source has to Restart.
// Where a key's held messages have no Seq, they are taken to begin at the Seq unnumbered.
func (f *Feed) DeliverHistory(runs []Stored, next string, unnumbered uint64) (opened string, lost bool) {
	opened = AfterAll
	f.write(func(q *Queue, _ *buffer) {
		h, before := f.history, q.size
		if h.reading = false; h.hasShed {
			opened = ""
			return
		}
		if lost = !h.coversShed(runs, next); lost {
			h.neverShed = true
			return
		}
		key, met := "", ""
		var k *heldKey
		for _, run := range runs {
			if run.Key(0) != key && q.size-before+f.deferredBytes() >= q.feedWindow() {
				next = run.Key(0)
				break
			}
			from, length := 0, run.Len()
			for i := range length {
				if run.Key(i) != key {
					key = run.Key(i)
					k, _ = h.held.Get(key)
				}
				if k != nil && run.Seq(i) >= cmp.Or(k.from, unnumbered) {
					met = key
				}
				if key == met || key < h.opened {
					if from < i {
						f.pushStored(run.Part(from, i))
					}
					from = i + 1
				}
			}
			if from < length {
				f.pushStored(run.Part(from, length))
			}
		}
		if h.written = cmp.Or(key, h.written); met == next {
			next += "\x00"
		}
		f.release(next)
		opened = h.opened
	})
	return opened, lost
}
