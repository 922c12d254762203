//go:build !amd64

package socket

func prefetch(*Conn) {}
