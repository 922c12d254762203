//go:build unix

package loadtest

import (
	"bufio"
	"bytes"
	"encoding/json"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/shirou/gopsutil/v4/process"

	"github.com/sluice/sluice/loadtest/internal/report"
)

// command returns a small `sluice loadtest`, under a limit of open files.
func command(t *testing.T, files string, args ...string) (cmd *exec.Cmd, stdout *bytes.Buffer) {
	script := `ulimit -n ` + files + ` && exec "$0" loadtest --json --readers=4 --rate=200 --duration=200ms --grace=20s "$@"`
	cmd, stdout = exec.CommandContext(t.Context(), "sh", append([]string{"-c", script, sluice}, args...)...), new(bytes.Buffer)
	cmd.Stdout = stdout
	return cmd, stdout
}

func finish(t *testing.T, cmd *exec.Cmd, stdout *bytes.Buffer, wantCode int) *report.Report {
	t.Helper()
	if cmd.Process == nil {
		cmd.Stderr = t.Output()
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
	}
	_ = cmd.Wait()
	var result report.Report
	if err := json.Unmarshal(stdout.Bytes(), &result); err != nil || cmd.ProcessState.ExitCode() != wantCode {
		t.Fatalf("%v, want exit code %d; %v: %s", cmd.ProcessState, wantCode, err, stdout)
	}
	return &result
}

func against(target Target, args ...string) []string {
	return append(args, "--url", target.URL, "--jwt-secret", target.Secret, "--jwt-issuer", target.Issuer, "--jwt-audience", target.Audience)
}

func TestCommandStartsItsOwnGateway(t *testing.T) {
	page := filepath.Join(t.TempDir(), "report.html")
	cmd, stdout := command(t, "256", "broadcast", "--max-p99=1m", "--html", page, "--", "--max-connections=4")
	cmd.Env = append(os.Environ(), "SLUICE_URL=not-for-this-command", "SLUICE_MAX_MESSAGE_SIZE=1")
	result := finish(t, cmd, stdout, 0)
	if !result.OwnGateway || result.Work.Readers != 3 || result.Delivered != 120 {
		t.Errorf("got %s", stdout)
	}
	wantNote(t, result, "The gateway reached max-connections")
	if text, err := os.ReadFile(page); err != nil || !bytes.Contains(text, []byte("<polyline")) {
		t.Errorf("the page has no chart: %v", err)
	}
	if conn, err := net.Dial("tcp", strings.TrimPrefix(result.URL, "http://")); err == nil {
		conn.Close()
		t.Error("the gateway is still running")
	}
}

func TestCommandGivesItsGatewayTheSettings(t *testing.T) {
	cmd, stdout := command(t, "256", "crowd", "--viewers=3", "--viewer-channels=7", "--interval=1s", "--", "--heartbeat=1m")
	if c := finish(t, cmd, stdout, 0).Crowd; c.Current != 3 || c.Channels != 7 || c.IntervalMs != 1000 {
		t.Errorf("got %s", stdout)
	}
}

func TestCommandExitCodes(t *testing.T) {
	target := launch(t)
	for code, faulty := range map[int]fault{2: at(2, dropIt), 3: at(40, delay)} {
		cmd, stdout := command(t, "256", against(proxy(t, target, newest, faulty), "broadcast", "--max-p99=900ms")...)
		finish(t, cmd, stdout, code)
	}
}

func TestCommandExplainsItsDescriptorLimit(t *testing.T) {
	cmd, stdout := command(t, "100", against(launch(t), "typing", "--readers=200")...)
	result := finish(t, cmd, stdout, 0)
	if result.Work.Readers < 50 || result.Work.Readers > 100 || result.Work.Channels != 20 || result.Gateway == nil {
		t.Errorf("got %s", stdout)
	}
	wantNote(t, result, "The generator reached its limit of open files")
}

// startLong returns once a run of an hour has delivered something, with the gateway that it started.
func startLong(t *testing.T) (*exec.Cmd, *bytes.Buffer, *process.Process) {
	cmd, stdout := command(t, "256", "broadcast", "--duration=1h")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	stderr, _ := cmd.StderrPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	for lines := bufio.NewScanner(stderr); lines.Scan() && !strings.Contains(lines.Text(), "deliveries/s"); {
	}
	children, err := (&process.Process{Pid: int32(cmd.Process.Pid)}).Children()
	if len(children) != 1 {
		t.Fatalf("its children are %v: %v", children, err)
	}
	return cmd, stdout, children[0]
}

func TestCommandEndsItsGateway(t *testing.T) {
	t.Run("after Ctrl-C", func(t *testing.T) {
		t.Parallel()
		cmd, stdout, gateway := startLong(t)
		if err := syscall.Kill(-cmd.Process.Pid, syscall.SIGINT); err != nil { // to the group, as a terminal does
			t.Fatal(err)
		}
		result := finish(t, cmd, stdout, 130)
		if running, _ := gateway.IsRunning(); running || !result.Interrupted || result.Delivered == 0 || result.Gateway == nil {
			t.Errorf("the gateway runs: %v; got %s", running, stdout)
		}
	})
	if runtime.GOOS != "linux" {
		return // only Linux can tie a child's life to its parent's
	}
	t.Run("when it is killed", func(t *testing.T) {
		t.Parallel()
		cmd, _, gateway := startLong(t)
		_, _ = cmd.Process.Kill(), cmd.Wait()
		for start := time.Now(); ; time.Sleep(10 * time.Millisecond) {
			if status, err := gateway.Status(); err != nil || status[0] == process.Zombie {
				return
			} else if time.Since(start) > 20*time.Second {
				t.Fatalf("the gateway lived on, until now: %v", gateway.Kill())
			}
		}
	})
}

func TestCommandNamesWhatIsWrong(t *testing.T) {
	page := filepath.Join(t.TempDir(), "report.html")
	for args, want := range map[string]string{
		"flood":                             "must be one of",
		"broadcast --size=5":                "--size: 5 is not from 27",
		"broadcast --publishers=2":          "--publishers: 2 is not from 1 to 1",
		"broadcast --duration=0s":           "--duration",
		"slow --stall=NaN":                  "--stall",
		"idle":                              "idle publishes nothing",
		"greedy --greed=sloth":              "is not one of replays, ",
		"typing --greed=replays":            "for the scenario greedy",
		"typing --interval=1s":              "for the scenario crowd",
		"crowd --viewers=0":                 "--viewers: 0 is not from 1",
		"crowd -- --config=/dev/null":       "is not kept",
		"typing --prefix=a*":                "--prefix",
		"typing --url=nowhere":              "--url takes",
		"typing --url=nowhere -- --dev":     "with --url it starts none",
		"typing --html=" + page + "/absent": "--html",
		"typing -- --heartbeat=soon":        "the gateway did not start: --heartbeat",
	} {
		cmd, _ := command(t, "256", append([]string{"--html", page}, strings.Fields(args)...)...)
		var stderr strings.Builder
		cmd.Stderr = &stderr
		if _ = cmd.Run(); cmd.ProcessState.ExitCode() != 1 || !strings.Contains(stderr.String(), want) {
			t.Errorf("%s: %v and %q, want %q", args, cmd.ProcessState, &stderr, want)
		}
	}
	if _, err := os.Stat(page); err == nil {
		t.Error("a run that failed to start left a page behind")
	}
}
