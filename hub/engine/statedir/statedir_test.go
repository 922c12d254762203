package statedir

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/sluice/sluice/hub/engine"
	"github.com/sluice/sluice/internal/logtest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A node is an engine, with what it has put in force and logged.
type node struct {
	engine.Receiver // only Revoked is called
	engine          engine.Engine
	stop            func()
	log             logtest.Buffer

	mu    sync.Mutex
	known engine.LatestRevocations
}

func open(dir string) (*node, error) {
	n := new(node)
	var err error
	n.engine, err = New(dir, n.log.Logger())(n)
	n.stop = sync.OnceFunc(func() { n.engine.Close() })
	return n, err
}

func start(t testing.TB, dir string) *node {
	t.Helper()
	n, err := open(dir)
	must(t, err)
	t.Cleanup(n.stop)
	return n
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (n *node) Revoked(revocation engine.Revocation) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.known.Add(revocation)
}

func (n *node) wantKnown(t *testing.T, revocations ...engine.Revocation) {
	t.Helper()
	n.mu.Lock()
	defer n.mu.Unlock()
	known := n.known.List()
	for _, want := range revocations {
		if !slices.Contains(known, want) {
			t.Fatalf("%+v is not in force", want)
		}
	}
}

func (n *node) wantLoggedOnce(t *testing.T, text string) {
	t.Helper()
	if n.log.Count(text) != 1 {
		t.Errorf("want %q once in:\n%s", text, &n.log)
	}
}

func users(prefix string, count int) (revocations []engine.Revocation) {
	for i := range count {
		revocations = append(revocations, engine.Revocation{User: fmt.Sprint(prefix, i), At: int64(1000 + i)})
	}
	return revocations
}

func files(dir string) []string {
	paths, _ := filepath.Glob(filepath.Join(dir, "*"))
	return paths
}

func letPollsRun() {
	time.Sleep(3 * pollEvery)
	synctest.Wait()
}

var alice = engine.Revocation{User: "alice \"<é>\"\n", At: 1000, Reconnect: true}

func TestRevocationsOutlastTheProcess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := filepath.Join(t.TempDir(), "deep", "state")
		first := start(t, dir)
		letPollsRun()
		if _, err := os.Stat(dir); err == nil {
			t.Error("the directory was made before any revocation")
		}
		must(t, first.engine.Revocations.Revoke(alice))
		must(t, first.engine.Revocations.Revoke(engine.Revocation{User: alice.User, At: 1}))
		start(t, dir).wantKnown(t, alice) // the first has had no chance to tidy up
	})
}

func TestSIDsSurviveMergesInAFormatOfTheirOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		first, revocations := start(t, dir), []engine.Revocation{alice}
		for i := range 2 * maxFiles {
			revocations = append(revocations, engine.Revocation{User: alice.User, SID: fmt.Sprint(i), At: int64(990 + i)})
		}
		for _, revocation := range revocations {
			must(t, first.engine.Revocations.Revoke(revocation))
		}
		letPollsRun()
		start(t, dir).wantKnown(t, revocations...)
		if without, with := string(encode(revocations[:1])), string(encode(revocations)); !strings.HasPrefix(without, `{"version":1,`) || !strings.HasPrefix(with, `{"version":2,`) {
			t.Errorf("got %.20s and %.20s", without, with)
		}
	})
}

func TestFormatOneOpens(t *testing.T) {
	start(t, "testdata").wantKnown(t, engine.Revocation{User: "alice", At: 1893579683, Reconnect: true}, engine.Revocation{User: "zoë", At: 7})
}

func TestMergingKeepsEachUsersLatestAndNothingElse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		must(t, directory{dir, filePrefix}.write(users("old", 5000)))
		large, unrelated, temp := files(dir)[0], filepath.Join(dir, "notes.json"), filepath.Join(dir, filePrefix+"x"+tempSuffix)
		must(t, os.WriteFile(unrelated, nil, 0o600))
		must(t, os.WriteFile(temp, []byte(`{"version":1,"crc`), 0o600))
		must(t, os.Chtimes(temp, time.Time{}, time.Now().Add(-2*maxTempAge)))
		n := start(t, dir)
		for at := range 2 * maxFiles {
			must(t, n.engine.Revocations.Revoke(engine.Revocation{User: alice.User, At: alice.At - int64(at), Reconnect: true}))
		}
		letPollsRun()
		merged := slices.DeleteFunc(files(dir), func(path string) bool { return path == large || path == unrelated })
		if len(files(dir)) != 3 || len(merged) != 1 {
			t.Fatalf("got %v", files(dir))
		}
		if got, _ := (directory{path: dir}).read(filepath.Base(merged[0])); !slices.Equal(got, []engine.Revocation{alice}) {
			t.Errorf("the merged file holds %+v", got)
		}
		start(t, dir).wantKnown(t, append(users("old", 5000), alice)...)
	})
}

func TestProcessesShareADirectory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		nodes := []*node{start(t, dir), start(t, dir), start(t, dir)}
		var all []engine.Revocation
		for round := range 6 {
			for i, n := range nodes {
				for _, revocation := range users(fmt.Sprint(round, ".", i, "."), maxFiles/2) {
					must(t, n.engine.Revocations.Revoke(revocation))
					all = append(all, revocation)
				}
			}
			time.Sleep(pollEvery) // all three now merge the same files, while another starts
			late := start(t, dir)
			late.wantKnown(t, all...)
			late.stop()
		}
		letPollsRun()
		for _, n := range append(nodes, start(t, dir)) {
			n.wantKnown(t, all...)
		}
		if count := len(files(dir)); count > maxFiles {
			t.Errorf("%d files are left", count)
		}
	})
}

func TestAnUnsavedRevocationTakesEffectAndIsSavedLater(t *testing.T) {
	for name, later := range map[string]func(*node){"by the next poll": func(*node) { letPollsRun() }, "at the close": func(n *node) { n.stop() }} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				obstacle := filepath.Join(t.TempDir(), "file")
				must(t, os.WriteFile(obstacle, nil, 0o600))
				dir := filepath.Join(obstacle, "state")
				n := start(t, dir)
				if err := n.engine.Revocations.Revoke(alice); !errors.Is(err, engine.ErrUnavailable) || !strings.Contains(err.Error(), "not saved") {
					t.Errorf("got %v", err)
				}
				n.wantKnown(t, alice)
				letPollsRun()
				n.wantLoggedOnce(t, "not saved")
				must(t, os.Remove(obstacle))
				later(n)
				start(t, dir).wantKnown(t, alice)
			})
		})
	}
}

func TestAFaultyFileIsNamedAndKept(t *testing.T) {
	good := string(encode([]engine.Revocation{alice}))
	for text, fault := range map[string]string{
		"": "damaged", "{}": "damaged", good[:len(good)/2]: "damaged", strings.Replace(good, "alice", "alicf", 1): "damaged",
		`{"version":3,"crc32":"another shape"}`: "newer",
	} {
		synctest.Test(t, func(t *testing.T) {
			dir := t.TempDir()
			running, path := start(t, dir), filepath.Join(dir, filePrefix+"x"+fileSuffix)
			must(t, os.WriteFile(path, []byte(text), 0o600))
			if _, err := open(dir); err == nil || !strings.Contains(err.Error(), path) || !strings.Contains(err.Error(), fault) {
				t.Errorf("%q: the start gave %v", text, err)
			}
			for _, revocation := range users("u", maxFiles+1) {
				must(t, running.engine.Revocations.Revoke(revocation))
			}
			letPollsRun()
			running.wantLoggedOnce(t, fault)
			if left := files(dir); len(left) != 2 || !slices.Contains(left, path) {
				t.Errorf("after a merge there are %v", left)
			}
		})
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(encode(append(users("u", 2), alice)))
	f.Fuzz(func(t *testing.T, text []byte) {
		if revocations, err := decode(text); err == nil {
			if again, err := decode(encode(revocations)); err != nil || !slices.Equal(again, revocations) {
				t.Errorf("%+v came back as %+v, %v", revocations, again, err)
			}
		}
	})
}

func BenchmarkRevoke(b *testing.B) {
	for _, stored := range []int{0, 100_000} {
		b.Run(fmt.Sprint(stored, " stored"), func(b *testing.B) {
			dir := b.TempDir()
			must(b, directory{dir, filePrefix}.write(users("old", stored)))
			n := start(b, dir)
			for i := 0; b.Loop(); i++ {
				must(b, n.engine.Revocations.Revoke(engine.Revocation{User: fmt.Sprint("new", i), At: 1}))
			}
		})
	}
}

func BenchmarkStartWith100000(b *testing.B) {
	dir := b.TempDir()
	must(b, directory{dir, filePrefix}.write(users("old", 100_000)))
	for b.Loop() {
		start(b, dir).stop()
	}
}
