// Package arena lends out the memory that input is assembled in, so that an idle connection holds none.
package arena

import (
	"math/bits"
	"sync"
)

const smallest = 4 << 10

// pools holds buffers by the power of two of their size.
var pools [bits.UintSize]sync.Pool

// An Arena holds finished inputs, which others may still point into, and after them one
// that is being read. The zero value is empty.
type Arena struct {
	buffer     *[]byte
	start, end int // of the current input
}

// Room returns the free space after the current input.
func (a *Arena) Room() []byte {
	if a.buffer == nil {
		return nil
	}
	return (*a.buffer)[a.end:]
}

// Extend adds the first n bytes of Room to the current input.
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

// Grow makes room for at least n more bytes. It moves the current input, and gives up the finished ones.
func (a *Arena) Grow(n int) {
	current := a.Current()
	class := bits.Len(uint(max(len(current)+n, smallest) - 1))
	buffer, pooled := pools[class].Get().(*[]byte)
	if !pooled {
		buffer = new(make([]byte, 1<<class))
	}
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
		pools[bits.Len(uint(a.Size()-1))].Put(a.buffer)
	}
	*a = Arena{}
}
