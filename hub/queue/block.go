package queue

import (
	"bytes"

	"github.com/sluice/sluice/internal/bufpool"
)

// A block is a chunk that belongs to one queue. It can therefore grow at its end, and be used again once it is
// sent, so that a stream of messages that each have a single receiver makes no garbage and few pieces.

const (
	minBlock = 256
	maxBlock = 128 << 10
)

var blocks = bufpool.Pool[Chunk]{Bytes: func(c *Chunk) *[]byte { return &c.bytes }}

// DeliverCopy is Deliver for encoded messages that no other queue gets. It does not keep them.
func (q *Queue) DeliverCopy(encoded []byte) Outcome {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch b := q.tail(); {
	case q.closed:
		return Refused
	case q.behind: // the budget counts a chunk once, by its length
		q.pushDelivery(b, &Delivery{Head: NewChunk(bytes.Clone(encoded), q.framing.Batch == nil), Size: len(encoded)})
	default:
		if separator := q.beginDelivery(b, len(encoded)); separator != nil {
			q.pushCopy(b, separator.bytes)
		}
		q.pushCopy(b, encoded)
	}
	return q.added(woken)
}

// pushCopy adds to the last block if it has space. One that follows a full one is twice its size.
func (q *Queue) pushCopy(b *buffer, bytes []byte) {
	block := b.block
	if block == nil || cap(block.bytes)-len(block.bytes) < len(bytes) {
		size := max(len(bytes), minBlock)
		if block != nil {
			size = max(size, min(2*cap(block.bytes), maxBlock))
		}
		block = blocks.Get(size)
		block.isBlock, block.endsFrame = true, q.framing.Batch == nil
		q.push(b, block)
		b.block = block
	}
	block.bytes = append(block.bytes, bytes...)
	q.count(b, len(bytes))
}

// recycle is told of each chunk that has been sent.
func (q *Queue) recycle(c *Chunk) {
	if c.isBlock {
		if q.sendable.block == c {
			q.sendable.block = nil
		}
		blocks.Put(c)
	}
}
