package queue

// maxBatch is the most that a frame of many deliveries holds. A browser reports only whole frames, so a long one looks like silence.
const maxBatch = 64 << 10

// Framing is what a protocol puts around and between deliveries. With the zero value, each is a frame of its own.
type Framing struct {
	// Batch, if set, gathers deliveries into frames.
	Batch *Batch
	// Compress, if set, turns deliveries that are joined by the Separator into new, whole frames, or returns nil
	// if those would be no smaller. The frames must not refer to any that came before. It is called under no lock.
	Compress func(deliveries []byte) (frames []byte)
	// Ping, if set, is a frame that the reader answers once it has had all that came before.
	Ping *Chunk
	// Mark, if set, returns such a frame with a number, which the reader gives back for MarkAnswered. It need answer only the last.
	Mark func(number uint8) *Chunk
}

// Constant wraps a whole frame that any queue can send without an allocation.
func Constant(frame []byte) *Chunk { return &Chunk{bytes: frame, static: true, endsFrame: true} }

// A Batch describes frames that hold many deliveries.
type Batch struct {
	header             func(dst []byte, size int) []byte
	notice             func(size int) []byte
	separator, trailer Chunk
}

// NewBatch describes frames that have a separator between their deliveries, and end in a trailer.
// header appends a frame's beginning, given the size of all that follows it.
// notice returns a whole frame, which says that the next is large.
func NewBatch(header func(dst []byte, size int) []byte, notice func(size int) []byte, separator, trailer string) *Batch {
	return &Batch{header, notice, Chunk{bytes: []byte(separator), static: true}, Chunk{bytes: []byte(trailer), static: true, endsFrame: true}}
}

// Separator returns what goes between two messages of one Delivery.
func (f *Framing) Separator() []byte {
	if f.Batch == nil {
		return nil
	}
	return f.Batch.separator.bytes
}

// AnnounceLargeFrames has the Batch's notice precede each frame that could not be kept small.
func (q *Queue) AnnounceLargeFrames() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.announcesLarge = true
}

func (q *Queue) pushFrames(b *buffer, frames *Chunk) {
	q.sealBatch(b)
	q.pingIfDue(b)
	q.push(b, frames)
}

func (q *Queue) pushDelivery(b *buffer, d *Delivery) {
	if separator := q.beginDelivery(b, d.Size); separator != nil {
		q.push(b, separator)
	}
	q.push(b, d.Head)
	if d.Payload != nil {
		q.push(b, d.Payload)
		q.push(b, d.Tail)
	}
}

// beginDelivery opens or extends a batch, if the framing has them, and returns what must go before the new bytes.
func (q *Queue) beginDelivery(b *buffer, size int) (separator *Chunk) {
	q.pingIfDue(b)
	batch := q.framing.Batch
	if batch == nil {
		return nil
	}
	if b.batchSize+size > maxBatch {
		if q.sealBatch(b); size > maxBatch && q.announcesLarge {
			q.push(b, NewChunk(batch.notice(size), true))
		}
	}
	if b.batchSize += size; b.batchHeader == nil {
		b.batchHeader = q.push(b, unfilled)
		return nil
	}
	b.batchSize += len(batch.separator.bytes)
	return &batch.separator
}

// sealBatch ends the open batch, if there is one, now that its size is final.
func (q *Queue) sealBatch(b *buffer) {
	if b.batchHeader == nil {
		return
	}
	batch := q.framing.Batch
	header := new(struct {
		Chunk
		space [16]byte
	})
	header.bytes = batch.header(header.space[:0], b.batchSize+len(batch.trailer.bytes))
	*b.batchHeader = &header.Chunk
	if q.count(b, len(header.bytes)); q.behind {
		q.pin(&header.Chunk)
		q.unpin(unfilled)
	}
	q.push(b, &batch.trailer)
	b.batchHeader, b.batchSize = nil, 0
}
