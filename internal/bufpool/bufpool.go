// Package bufpool lends out buffers in powers of two, so that an idle connection holds none and a busy one makes no garbage.
package bufpool

import (
	"math/bits"
	"sync"
)

// A Pool holds values that each own a buffer. It must not be copied.
type Pool[T any] struct {
	// Bytes finds a value's buffer.
	Bytes func(*T) *[]byte

	classes [bits.UintSize]sync.Pool
}

func classOf(size int) int { return bits.Len(uint(size - 1)) }

// Capacity returns that of the buffer that Get gives for a size.
func Capacity(size int) int { return 1 << classOf(size) }

// Get returns a value whose buffer is empty, and has space for size bytes, which is at least 1.
func (p *Pool[T]) Get(size int) *T {
	value, pooled := p.classes[classOf(size)].Get().(*T)
	if !pooled {
		value = new(T)
		*p.Bytes(value) = make([]byte, 0, Capacity(size))
	}
	return value
}

// Put takes back what Get returned. Nothing may point into its buffer any more.
func (p *Pool[T]) Put(value *T) {
	buffer := p.Bytes(value)
	poison((*buffer)[:cap(*buffer)])
	*buffer = (*buffer)[:0]
	p.classes[classOf(cap(*buffer))].Put(value)
}
