package queue

import (
	"crypto/sha256"
	"sync"
	"time"
)

const (
	// Compressed pages are kept for readers that come to them later than the first, up to this size and age.
	maxCompressedPages = 4 << 20
	compressedPageTTL  = 2 * time.Second
	pageEntryOverhead  = 256
)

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
	if size < minCompressSize {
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
	if time.Since(all.begun) > compressedPageTTL {
		all.byHash = nil
	}
}
