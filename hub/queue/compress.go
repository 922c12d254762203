package queue

import (
	"github.com/sluice/sluice/internal/bufpool"
)

const (
	// minCompressSize is the size below which compressing would save too little.
	minCompressSize = 256
	// expectedRatio is by how much values are expected to shrink, where that has to be guessed.
	expectedRatio = 4
)

// A CompressionPayer is an Owner that is charged for compressing. Any other has it free.
type CompressionPayer interface {
	// MayCompress reports whether it has any allowance left. If not, it gets compressed only what another reader pays for.
	MayCompress() bool
	ChargeCompression(bytes int)
}

func (q *Queue) mayCompress() bool {
	defer q.Recover()
	payer, pays := q.owner.(CompressionPayer)
	return !pays || payer.MayCompress()
}

func (q *Queue) chargeCompression(bytes int) {
	defer q.Recover()
	if payer, pays := q.owner.(CompressionPayer); pays {
		payer.ChargeCompression(bytes)
	}
}

var joinBuffers = bufpool.Pool[[]byte]{Bytes: func(buffer *[]byte) *[]byte { return buffer }}

// compress returns whole frames, or nil if they would be no smaller. It is called under no lock.
func (q *Queue) compress(deliveries []*Delivery) *Chunk {
	defer q.Recover()
	q.group.compressors <- struct{}{}
	defer func() { <-q.group.compressors }()
	buffer := joinBuffers.Get(q.framing.joinedSize(deliveries))
	defer joinBuffers.Put(buffer)
	q.framing.join(deliveries, func(bytes []byte) { *buffer = append(*buffer, bytes...) })
	if frames := q.framing.Compress(*buffer); frames != nil {
		return NewChunk(frames, true)
	}
	return nil
}

func (f *Framing) join(deliveries []*Delivery, write func([]byte)) {
	for i, d := range deliveries {
		if i > 0 {
			write(f.Separator())
		}
		if write(d.Head.bytes); d.Payload != nil {
			write(d.Payload.bytes)
			write(d.Tail.bytes)
		}
	}
}

func (f *Framing) joinedSize(deliveries []*Delivery) (size int) {
	f.join(deliveries, func(bytes []byte) { size += len(bytes) })
	return size
}

// pushCompressed adds frames that compress has made, or the deliveries themselves if they are nil.
func (q *Queue) pushCompressed(b *buffer, frames *Chunk, deliveries func() []*Delivery) {
	if frames == nil {
		for _, d := range deliveries() {
			q.pushDelivery(b, d)
		}
		return
	}
	q.sealBatch(b)
	q.pingIfDue(b)
	if batch := q.framing.Batch; batch != nil && q.announcesLarge && len(frames.bytes) > maxBatch {
		q.push(b, NewChunk(batch.notice(len(frames.bytes)), true))
	}
	q.push(b, frames)
}
