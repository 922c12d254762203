//go:build !unix

package socket

// Descriptors returns how many handles Windows gives a process.
func Descriptors() int { return 1 << 24 }
