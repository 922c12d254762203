// Package arena lends out the memory that input is assembled in, so that an idle connection holds none.
package arena

import "github.com/sluice/sluice/internal/bufpool"

// Smallest is the least memory that an arena holds, unless it is empty.
const Smallest = 4 << 10

var buffers = bufpool.Pool[[]byte]{Bytes: func(buffer *[]byte) *[]byte { return buffer }}

// An Arena holds finished inputs, which others may still point into, and after them one
// that is being read. The zero value is empty.
type Arena struct {
	buffer     *[]byte
	start, end int // of the current input
}

// Free returns the space after the current input.
func (a *Arena) Free() []byte {
	if a.buffer == nil {
		return nil
	}
	return (*a.buffer)[a.end:]
}

// Extend adds the first n bytes of Free to the current input.
func (a *Arena) Extend(n int) { a.end += n }

// Current returns the input that is being read.
func (a *Arena) Current() []byte {
	if a.buffer == nil {
		return nil
	}
	return (*a.buffer)[a.start:a.end:a.end]
}

// Finish returns the current input and begins the next.
func (a *Arena) Finish() []byte {
	finished := a.Current()
	a.start = a.end
	return finished
}

// SizeAfterGrow returns what Size will be.
func (a *Arena) SizeAfterGrow(n int) int { return bufpool.Capacity(max(len(a.Current())+n, Smallest)) }

// Grow makes space for at least n more bytes. It moves the current input, and gives up the finished ones.
func (a *Arena) Grow(n int) {
	current := a.Current()
	buffer := buffers.Get(a.SizeAfterGrow(n))
	*buffer = (*buffer)[:cap(*buffer)]
	end := copy(*buffer, current)
	a.Release()
	*a = Arena{buffer: buffer, end: end}
}

// Size returns the memory that is held.
func (a *Arena) Size() int {
	if a.buffer == nil {
		return 0
	}
	return len(*a.buffer)
}

// Release gives up everything.
func (a *Arena) Release() {
	if a.buffer != nil {
		buffers.Put(a.buffer)
	}
	*a = Arena{}
}
