//go:build unix

// Package redistest runs real Redis servers for tests, on loopback, and breaks them on demand.
package redistest

import (
	"bytes"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

const timeout = 30 * time.Second

// anyPort stands for a second free port in a server's configuration.
const anyPort = "ANY_PORT"

// A Server is one redis-server process. Its methods are for the test's own goroutine.
type Server struct {
	Addr string // host:port
	URL  string // redis://host:port

	t       testing.TB
	dir     string
	args    []string
	process *exec.Cmd
	exited  chan struct{}
}

// Start runs redis-server from PATH on a free port, with nothing saved to disk, until the test ends.
// The extra arguments are the server's own, as in "--requirepass", "secret".
func Start(t testing.TB, extraArgs ...string) *Server {
	t.Helper()
	return start(t, "save \"\"\nrepl-diskless-sync-delay 0\n", extraArgs)
}

func start(t testing.TB, config string, extraArgs []string) *Server {
	t.Helper()
	s := &Server{t: t, dir: t.TempDir()}
	t.Cleanup(s.Kill)
	file := filepath.Join(s.dir, "redis.conf")
	// Another process may take the port between our look and the server's bind.
	for range 5 {
		port, config := FreePort(t), strings.ReplaceAll(config, anyPort, FreePort(t))
		if err := os.WriteFile(file, []byte("bind 127.0.0.1\nport "+port+"\n"+config), 0o600); err != nil {
			t.Fatal(err)
		}
		s.Addr = "127.0.0.1:" + port
		s.URL, s.args = "redis://"+s.Addr, append([]string{file}, extraArgs...)
		if s.launch() {
			return s
		}
	}
	t.Fatalf("redis-server did not start:\n%s", s.log())
	return nil
}

// These ports are below those that systems give to a listener on port 0 or to an outgoing connection.
const firstPort, portCount = 11000, 5000

var (
	portOffset = rand.N(portCount) //nolint:gosec // it only keeps test processes apart
	portsTried atomic.Int32
)

// FreePort returns a loopback port that nothing listens on. The ports come in turn, so no other
// test of this process gets it before it is used, or while its server is down.
func FreePort(t testing.TB) string {
	t.Helper()
	for range portCount {
		port := strconv.Itoa(firstPort + (portOffset+int(portsTried.Add(1)))%portCount)
		if listener, err := net.Listen("tcp", "127.0.0.1:"+port); err == nil {
			listener.Close()
			return port
		}
	}
	t.Fatal("no port is free")
	return ""
}

// launch reports whether the server came up. It goes by the log, since an open port might be someone else's.
func (s *Server) launch() bool {
	s.t.Helper()
	log, err := os.Create(filepath.Join(s.dir, "log"))
	if err != nil {
		s.t.Fatal(err)
	}
	defer log.Close()
	process, exited := exec.Command("redis-server", s.args...), make(chan struct{})
	process.Dir, process.Stdout, process.Stderr = s.dir, log, log
	if err := process.Start(); err != nil {
		s.t.Fatalf("this test needs redis-server on PATH: %v", err)
	}
	s.process, s.exited = process, exited
	go func() {
		defer close(exited)
		_ = process.Wait() // it ends by being killed
	}()
	for deadline := time.After(timeout); ; {
		if log := s.log(); bytes.Contains(log, []byte("Ready to accept connections")) || bytes.Contains(log, []byte("+monitor")) {
			return true
		}
		select {
		case <-exited:
			return false
		case <-deadline:
			s.t.Fatalf("redis-server did not get ready:\n%s", s.log())
		case <-time.After(5 * time.Millisecond):
		}
	}
}

func (s *Server) log() []byte {
	log, _ := os.ReadFile(filepath.Join(s.dir, "log"))
	return log
}

// Kill ends the server at once, if it is running.
func (s *Server) Kill() {
	if s.process != nil {
		_ = s.process.Process.Kill() // it may have exited already
		<-s.exited
		s.process = nil
	}
}

// Restart kills the server and starts it again on the same port. It comes back empty, unless it was told to SAVE.
func (s *Server) Restart() {
	s.t.Helper()
	s.Kill()
	for deadline := time.Now().Add(timeout); !s.launch(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.t.Fatalf("redis-server did not restart:\n%s", s.log())
		}
	}
}

// FailSave has a save to disk fail, after which the server refuses writes until repair.
func (s *Server) FailSave() (repair func()) {
	s.t.Helper()
	obstacle := filepath.Join(s.dir, "dump.rdb")
	if err := os.Mkdir(obstacle, 0o700); err != nil {
		s.t.Fatal(err)
	}
	s.CLI("CONFIG", "SET", "save", "3600 1")
	s.CLI("BGSAVE")
	until(s.t, s, func() bool { return strings.Contains(s.CLI("INFO", "persistence"), "rdb_last_bgsave_status:err") })
	return func() {
		if err := os.Remove(obstacle); err != nil {
			s.t.Fatal(err)
		}
		until(s.t, s, func() bool { return s.CLI("SAVE") == "OK" })
	}
}

// Freeze stops the process, so that its sockets stay open and nothing answers.
func (s *Server) Freeze() { s.signal(syscall.SIGSTOP) }

// Thaw undoes Freeze.
func (s *Server) Thaw() { s.signal(syscall.SIGCONT) }

func (s *Server) signal(signal syscall.Signal) {
	if err := s.process.Process.Signal(signal); err != nil {
		s.t.Fatal(err)
	}
}

// CLI runs redis-cli against the server, and returns what it prints. Redis's errors are printed too.
func (s *Server) CLI(args ...string) string {
	s.t.Helper()
	host, port, _ := net.SplitHostPort(s.Addr)
	out, err := exec.Command("redis-cli", append([]string{"--no-auth-warning", "-h", host, "-p", port}, args...)...).CombinedOutput()
	if err != nil {
		s.t.Fatalf("redis-cli: %v\n%s", err, out)
	}
	return strings.TrimSpace(string(out))
}
