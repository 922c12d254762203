package loadtest

import (
	"bufio"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const startTimeout = 30 * time.Second

// Launch starts `executable serve` on a free loopback port, with a new secret and any further flags. Stop ends it.
// Settings is the text of its settings file, unless the flags name another.
func Launch(ctx context.Context, executable, settings string, flags []string) (target Target, stop func(), err error) {
	if settings != "" {
		folder, err := os.MkdirTemp("", "sluice-loadtest-")
		if err != nil {
			return Target{}, nil, err
		}
		defer os.RemoveAll(folder) // the gateway has read it by then
		path := filepath.Join(folder, "sluice.yaml")
		if err := os.WriteFile(path, []byte(settings), 0o600); err != nil {
			return Target{}, nil, err
		}
		flags = append([]string{"--config", path}, flags...)
	}
	// An issuer and an audience are set so that they outrank those in a settings file.
	target = Target{Secret: rand.Text() + rand.Text(), Issuer: "loadtest", Audience: "loadtest"}
	child := exec.Command(executable, slices.Concat([]string{"serve"}, flags,
		[]string{"--listen=127.0.0.1:0", "--log-format=json", "--log-level=info"})...)
	// Inherited settings could change the defaults, or join it to a real cluster.
	child.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "SLUICE_") })
	child.Env = append(child.Env, "SLUICE_JWT_SECRET="+target.Secret, "SLUICE_JWT_ISSUER="+target.Issuer, "SLUICE_JWT_AUDIENCE="+target.Audience)
	child.SysProcAttr = detached()
	log, err := child.StderrPipe()
	if err == nil {
		err = child.Start()
	}
	if err != nil {
		return Target{}, nil, fmt.Errorf("the gateway did not start: %w", err)
	}
	kill := func() { _ = child.Process.Kill() } // it keeps nothing that a drain would save
	stop = func() { kill(); _ = child.Wait() }

	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, kill)()
	lastLine := "it said nothing"
	for lines := bufio.NewScanner(log); lines.Scan(); {
		var entry struct{ Msg, Listen string }
		if json.Unmarshal(lines.Bytes(), &entry) == nil && entry.Msg == "listening" {
			go io.Copy(io.Discard, log) //nolint:errcheck // it ends with the process
			target.URL, target.PID = "http://"+entry.Listen, child.Process.Pid
			return target, stop, nil
		}
		lastLine = strings.TrimPrefix(lines.Text(), "sluice: ")
	}
	stop()
	return Target{}, nil, fmt.Errorf("the gateway did not start: %s", lastLine)
}
