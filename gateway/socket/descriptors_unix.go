//go:build unix

package socket

import (
	"math"
	"sync"
	"syscall"
)

// Descriptors returns how many the process may have open. Go has already raised the soft limit to the hard one.
func Descriptors() int { return descriptors() }

var descriptors = sync.OnceValue(func() int {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return math.MaxInt32
	}
	return int(min(limit.Cur, math.MaxInt32))
})
