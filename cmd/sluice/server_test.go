package main

import (
	"bufio"
	"io"
	"log/slog"
	"net"
	"net/http"
	"testing"
	"testing/synctest"
	"time"
)

// A pipeListener accepts the connections that are sent to it, which unlike sockets work on a fake clock.
type pipeListener chan net.Conn

func (l pipeListener) Accept() (net.Conn, error) {
	if conn, open := <-l; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (l pipeListener) Close() error   { close(l); return nil }
func (l pipeListener) Addr() net.Addr { return &net.TCPAddr{} }

func TestAnIdleConnectionOutlastsABalancersButNotForEver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := newServer(http.NotFoundHandler(), 10*time.Second, slog.New(slog.DiscardHandler))
		defer server.Close()
		listener := make(pipeListener)
		go func() { _ = server.Serve(listener) }()
		balancer, ours := net.Pipe()
		listener <- ours

		answers := bufio.NewReader(balancer)
		askAfter := func(idle time.Duration) error {
			time.Sleep(idle)
			if _, err := io.WriteString(balancer, "GET / HTTP/1.1\r\nHost: a\r\n\r\n"); err != nil {
				return err
			}
			response, err := http.ReadResponse(answers, nil)
			if err != nil {
				return err
			}
			return response.Body.Close()
		}
		for _, idle := range []time.Duration{0, 620 * time.Second, 15 * time.Minute} {
			if err := askAfter(idle); err != nil {
				t.Fatalf("after %v: %v", idle, err)
			}
		}
		if askAfter(time.Hour) == nil {
			t.Fatal("the connection is still open after an hour")
		}
	})
}
