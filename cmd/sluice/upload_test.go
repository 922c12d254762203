package main

import (
	"context"
	"io"
	"net"
	"net/http"
	"testing"
	"testing/synctest"
	"time"
)

func TestAnUploadHasAsLongAsItKeepsComing(t *testing.T) {
	const timeout, steps = time.Second, 30
	for step, arrives := range map[int]bool{slowestUpload: true, 1: false} {
		synctest.Test(t, func(t *testing.T) {
			server := &http.Server{ReadTimeout: timeout, WriteTimeout: 2 * timeout, Handler: allowSlowUploads(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if _, err := io.Copy(io.Discard, r.Body); err != nil {
					w.WriteHeader(http.StatusBadRequest)
				}
			}), timeout)}
			defer time.Sleep(time.Minute) // for the goroutines of both sides to end
			defer server.Close()
			listener := make(pipeListener)
			go func() { _ = server.Serve(listener) }()
			theirs, ours := net.Pipe()
			listener <- ours
			client := http.Client{Transport: &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return theirs, nil }}}

			body, writer := io.Pipe()
			go func() {
				defer writer.Close()
				for range steps {
					time.Sleep(3 * timeout / steps)
					_, _ = writer.Write(make([]byte, step)) // fails once the server has given up
				}
			}()
			response, err := client.Post("http://localhost", "", body)
			if err == nil {
				defer response.Body.Close()
			}
			if got := err == nil && response.StatusCode == http.StatusOK; got != arrives {
				t.Errorf("%d bytes at a time arrived: %v, with %v", step, got, err)
			}
		})
	}
}
