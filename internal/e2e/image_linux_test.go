package e2e

import (
	"debug/elf"
	"encoding/json"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/gatewaytest"
)

// This runs the Dockerfile's commands directly. It builds no image.
func TestTheDockerfilesCommands(t *testing.T) {
	dockerfile := read(t, root+"/Dockerfile")
	instruction := func(pattern string) string {
		t.Helper()
		found := regexp.MustCompile(`(?m)^` + pattern + `$`).FindStringSubmatch(dockerfile)
		if found == nil {
			t.Fatalf("the Dockerfile has no line like %s", pattern)
		}
		return found[1]
	}
	wantText(t, read(t, root+"/go.mod"), "\ngo "+instruction(`FROM golang:([\d.]+).*`))
	user, state := instruction(`USER ([1-9]\d*:[1-9]\d*)`), instruction(`ENV SLUICE_STATE_DIR=(\S+)`)
	want(t, "the volume", instruction(`VOLUME (\S+)`), state)
	want(t, "its owner", instruction(`COPY --from=build --chown=(\S+) \S+ `+state), user)

	image, built := t.TempDir(), instruction(`RUN .*go build .*-o (\S+) .*`)
	inImage := instruction(`COPY --from=build ` + built + ` (\S+)`)
	binary := filepath.Join(image, inImage)
	compile(t, root, exec.Command("sh", "-c", strings.Replace(instruction(`RUN (.*go build .*)`), "-o "+built, "-o '"+binary+"'", 1)))

	version := gjson.Get(read(t, root+"/web/package.json"), "version").Str
	want(t, "the binary's version", succeeds(t, exec.Command(binary, "version")), "sluice "+version+"\n")

	executable, err := elf.Open(binary)
	must(t, err)
	defer executable.Close()
	for _, segment := range executable.Progs {
		if segment.Type == elf.PT_INTERP {
			t.Fatal("the binary needs a dynamic loader, and the image has none")
		}
	}

	// The image listens on every interface, at the port that it exposes. A test keeps to loopback.
	variable, address, _ := strings.Cut(instruction(`ENV (\S+)`), "=")
	want(t, variable, address, ":"+instruction(`EXPOSE (\d+)`))
	command := func(address string, lists ...string) *exec.Cmd {
		var args []string
		for _, list := range lists {
			var words []string
			must(t, json.Unmarshal([]byte(list), &words))
			args = append(args, words...)
		}
		command := exec.Command(filepath.Join(image, args[0]), args[1:]...)
		command.Dir = image
		return withEnv(command, variable+"="+address, "SLUICE_JWT_SECRET="+secret, "SLUICE_STATE_DIR="+filepath.Join(image, state))
	}
	n := launch(t, command(anyPort, instruction(`ENTRYPOINT (.*)`), instruction(`CMD (.*)`)))
	succeeds(t, command(n.Addr, instruction(`HEALTHCHECK .* CMD (.*)`)))
	reader := n.subscriber("news")
	n.publish(http.StatusOK, gatewaytest.Backend(), "news", "1")
	reader.Expect(`{"data":1}`)
	n.get(http.StatusOK, "/sluice.js", "")

	n.signal(syscall.SIGTERM)
	reader.ExpectClose(1012)
	n.wantExit(0)
}
