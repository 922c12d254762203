//go:build unix

package e2e

import (
	"bytes"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/sluice/sluice/internal/gatewaytest"
)

// compile runs a build, which may take much longer than anything else.
func compile(t *testing.T, folder string, command *exec.Cmd) {
	t.Helper()
	command.Dir = folder
	if out, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", command, err, out)
	}
}

func TestAnotherModuleMountsTheGateway(t *testing.T) {
	checkout, err := filepath.Abs(root)
	must(t, err)
	module := t.TempDir()
	save(t, module+"/main.go", read(t, "testdata/embed/main.go"))
	save(t, module+"/go.sum", read(t, root+"/go.sum"))
	save(t, module+"/go.mod", fmt.Sprintf("module example.com/shop\nrequire %s v0.0.0\nreplace %[1]s => %q\n", "github.com/sluice/sluice", checkout))
	compile(t, module, exec.Command("go", "build", "-mod=mod", "-o", "shop"))

	for _, server := range []string{"echo", "net/http"} {
		t.Run(server, func(t *testing.T) {
			shop := launch(t, withEnv(exec.Command(module+"/shop", server), "JWT_SECRET="+secret))
			post := func(path string) string {
				return wantStatus(t, shop.Do(http.MethodPost, path, "", ""), http.StatusOK)
			}
			socket := shop.Connect()
			must(t, socket.Write(bytes.Replace(shop.Handshake("Origin: "+shop.URL), []byte("/ws"), []byte("/realtime/ws"), 1)))
			alice := socket.Upgraded()
			alice.OK(`"type":"auth","token":%q`, post("/login"))
			alice.Refused("forbidden", `"type":"subscribe","channel":"orders:bob"`)
			alice.OK(`"type":"subscribe","channel":"orders:alice"`)

			want(t, "what Publish returns", post("/pay"), "1 <nil>")
			message := alice.Expect(`{"type":"message","from":null,"anonymous":null,"data":{"status":"paid"}}`)
			want(t, "whether the message is kept", message.Get("cursor").Exists(), true)

			wantText(t, shop.get(http.StatusOK, "/realtime/api/sessions", gatewaytest.Admin()), `"alice"`)
			shop.get(http.StatusOK, "/realtime/sluice.js", "")
			shop.get(http.StatusNotFound, "/healthz", "")
			console := &url.URL{Path: "/realtime/console"}
			script := regexp.MustCompile(`src="([^"]+)"`).FindStringSubmatch(shop.get(http.StatusOK, console.Path, ""))
			shop.get(http.StatusOK, console.ResolveReference(&url.URL{Path: script[1]}).Path, "")

			shop.signal(os.Interrupt)
			alice.ExpectClose(1012)
			shop.wantExit(0)
		})
	}
}
