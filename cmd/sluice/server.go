package main

import (
	"io"
	"log"
	"log/slog"
	"net/http"
	"net/http/pprof"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/sluice/sluice/gateway"
)

const (
	// requestTimeout is the time for a request, and then for its answer, to which a large body adds its own.
	requestTimeout = time.Minute
	slowestUpload  = 4 << 10 // bytes a second
)

func newServer(handler http.Handler, headerTimeout time.Duration, logger *slog.Logger) *http.Server {
	return &http.Server{
		Handler:                      allowSlowUploads(handler, requestTimeout),
		ReadHeaderTimeout:            headerTimeout,
		DisableGeneralOptionsHandler: true, // so that "OPTIONS *" is charged like any request
		ReadTimeout:                  requestTimeout,
		WriteTimeout:                 2 * requestTimeout,
		// Longer than balancers keep an idle connection, 10 minutes in Google's, so that they never send on one that we are closing.
		IdleTimeout:    20 * time.Minute,
		MaxHeaderBytes: 64 << 10,
		ErrorLog:       log.New(&serverLog{logger, rate.NewLimiter(1, 10)}, "", 0),
	}
}

func uploadTime(bytes int) time.Duration { return time.Duration(bytes) * time.Second / slowestUpload }

// allowSlowUploads moves a request's deadlines as its body arrives, so that a large one gets through a slow connection.
func allowSlowUploads(next http.Handler, timeout time.Duration) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ContentLength < 0 || r.ContentLength > slowestUpload {
			r.Body = &upload{r.Body, http.NewResponseController(w), timeout, time.Now().Add(timeout)}
		}
		next.ServeHTTP(w, r)
	})
}

type upload struct {
	io.ReadCloser
	request  *http.ResponseController
	timeout  time.Duration
	deadline time.Time
}

func (u *upload) Read(p []byte) (int, error) {
	n, err := u.ReadCloser.Read(p)
	// The deadline stays within one timeout, so a fast start does not allow a long pause.
	if u.deadline = u.deadline.Add(uploadTime(n)); time.Until(u.deadline) > u.timeout {
		u.deadline = time.Now().Add(u.timeout)
	}
	_ = u.request.SetReadDeadline(u.deadline) // on a closed connection the next read fails too
	_ = u.request.SetWriteDeadline(u.deadline.Add(u.timeout))
	return n, err
}

// serverLog takes net/http's errors, at a rate that a flood of failed handshakes cannot raise.
type serverLog struct {
	log   *slog.Logger
	lines *rate.Limiter
}

func (s *serverLog) Write(line []byte) (int, error) {
	if s.lines.Allow() {
		s.log.Warn("a connection failed", "cause", strings.TrimSpace(string(line)))
	}
	return len(line), nil
}

// diagnostics leaves out pprof's cmdline, which would show secrets that were given as flags.
func diagnostics(g *gateway.Gateway) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/metrics", g.Metrics())
	mux.HandleFunc("/debug/pprof/", pprof.Index)
	mux.HandleFunc("/debug/pprof/profile", pprof.Profile)
	mux.HandleFunc("/debug/pprof/symbol", pprof.Symbol)
	mux.HandleFunc("/debug/pprof/trace", pprof.Trace)
	return mux
}
