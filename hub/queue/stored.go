package queue

import (
	"crypto/sha256"
	"sync"
	"time"
)

// Stored messages need no gathering: whoever reads a page has many at once, and can wait while they are compressed.

const (
	// Compressed pages are kept for readers that come to them later than the first, up to this size and age.
	maxCompressedPages = 4 << 20
	compressedPageLife = 2 * time.Second
	pageEntryOverhead  = 256
)

// A deferred is stored messages that are compressed once the queue's lock is released. A slot keeps their place.
type deferred struct {
	slot  *Slot
	parts []*Delivery
	size  int
}

// pushStored adds stored messages at the end of the queue, within a write of a feed that has no slot.
// The buffer that the write was given may then no longer be the tail.
func (f *Feed) pushStored(d *Delivery) {
	q := f.queue
	if d.Compression == Uncompressed {
		q.pushDelivery(q.tail(), d)
		return
	}
	if len(f.deferred) == 0 || !f.deferred[len(f.deferred)-1].takes(q, d) {
		f.deferred = append(f.deferred, deferred{slot: q.reserve()})
	}
	last := &f.deferred[len(f.deferred)-1]
	last.parts, last.size = append(last.parts, d), last.size+d.Size
}

func (d *deferred) takes(q *Queue, next *Delivery) bool {
	return q.slots.last == d.slot && d.slot.after.chunks.empty() && d.size+next.Size <= q.group.Step()
}

func (f *Feed) deferredBytes() (bytes int) {
	for _, d := range f.deferred {
		bytes += d.size
	}
	return bytes
}

func (f *Feed) fill(s *Slot, push func(*Queue, *buffer)) {
	q := f.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	if before := q.size; s.open {
		push(q, q.bufferAfter(s.previous))
		f.window().add(q, q.size-before, q.size)
		q.closeSlot(s)
	}
}

// prepareStored compresses stored messages, if that is wanted, and returns the function that adds them to a buffer.
// It is called under no lock.
func (q *Queue) prepareStored(deliveries ...*Delivery) (push func(*Queue, *buffer)) {
	var frames *Chunk
	if deliveries[0].Compression != Uncompressed {
		frames = q.group.pages.get(q, deliveries)
	}
	return func(q *Queue, b *buffer) { q.pushCompressed(b, frames, func() []*Delivery { return deliveries }) }
}

// compressedPages finds stored messages by their bytes, so readers share them whichever Source they come from.
type compressedPages struct {
	mu     sync.Mutex
	byHash map[pageHash]func() *Chunk
	bytes  int
	begun  time.Time
}

type pageHash struct {
	framing *Framing
	sum     [sha256.Size]byte
}

// get returns nil if the deliveries are to go uncompressed.
func (all *compressedPages) get(q *Queue, deliveries []*Delivery) *Chunk {
	size := q.framing.joinedSize(deliveries)
	if size < worthCompressing {
		return nil
	}
	hash, key := sha256.New(), pageHash{framing: q.framing}
	q.framing.join(deliveries, func(bytes []byte) { hash.Write(bytes) })
	hash.Sum(key.sum[:0])
	may := q.mayCompress()

	all.mu.Lock()
	frames := all.byHash[key]
	if frames == nil && may {
		if all.byHash == nil || all.bytes >= maxCompressedPages {
			all.byHash, all.bytes, all.begun = map[pageHash]func() *Chunk{}, 0, time.Now()
		}
		frames = sync.OnceValue(func() *Chunk {
			q.chargeCompression(size)
			return all.count(q.compress(deliveries))
		})
		all.byHash[key] = frames
	}
	all.mu.Unlock()
	if frames == nil {
		return nil
	}
	return frames()
}

func (all *compressedPages) count(frames *Chunk) *Chunk {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.bytes += pageEntryOverhead; frames != nil {
		all.bytes += len(frames.bytes)
	}
	return frames
}

func (all *compressedPages) expire() {
	all.mu.Lock()
	defer all.mu.Unlock()
	if time.Since(all.begun) > compressedPageLife {
		all.byHash = nil
	}
}
