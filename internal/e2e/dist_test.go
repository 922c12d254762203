//go:build unix

package e2e

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/gatewaytest"
	"github.com/sluice/sluice/internal/redistest"
)

func TestARelease(t *testing.T) {
	version := gjson.Get(read(t, root+"/web/package.json"), "version").Str
	top, tarball := fmt.Sprintf("sluice-%s-%s-%s", version, runtime.GOOS, runtime.GOARCH), "sluice-client-"+version+".tgz"
	release := func() string {
		folder := t.TempDir()
		// -o keeps make from installing anything.
		compile(t, root, exec.Command("make", "-o", "web/node_modules", "dist", "DIST="+folder, "TARGETS="+runtime.GOOS+"/"+runtime.GOARCH))
		return folder
	}
	folder, sums := release(), ""
	for _, name := range []string{top + ".tar.gz", tarball} {
		sums += fmt.Sprintf("%x  %s\n", sha256.Sum256([]byte(read(t, filepath.Join(folder, name)))), name)
	}
	want(t, "the checksums", read(t, folder+"/SHA256SUMS"), sums)
	want(t, "the checksums of a second build", read(t, release()+"/SHA256SUMS"), sums)

	compile(t, folder, exec.Command("tar", "-xzf", top+".tar.gz"))
	unpacked := filepath.Join(folder, top)
	want(t, "the binary's version", succeeds(t, exec.Command(unpacked+"/sluice", "version")), "sluice "+version+"\n")
	n := launch(t, withEnv(exec.Command(unpacked+"/sluice", "serve", "--listen", anyPort), "SLUICE_JWT_SECRET="+secret, "SLUICE_STATE_DIR="+t.TempDir()))
	want(t, "the metric of that version", n.metrics()[fmt.Sprintf("sluice_build_info{version=%q}", version)], 1)
	for _, name := range []string{"README.md", "docs/install.md", "deploy/kubernetes/kustomization.yaml", "examples/chat/package-lock.json"} {
		want(t, name, read(t, filepath.Join(unpacked, name)), read(t, filepath.Join(root, name)))
	}

	app := t.TempDir()
	save(t, app+"/package.json", "{}")
	compile(t, app, exec.Command("npm", "install", "--offline", "--no-audit", filepath.Join(folder, tarball)))
	want(t, "the client's version", gjson.Get(read(t, app+"/node_modules/@sluice/client/package.json"), "version").Str, version)
	use := exec.Command("node", "--input-type=module", "-e", `import { connect } from "@sluice/client"; console.log(typeof connect)`)
	use.Dir = app
	want(t, "connect", succeeds(t, use), "function\n")

	runChatExample(t, unpacked, app+"/node_modules/@sluice")
}

// runChatExample starts the archive's example, which must find the binary by itself and use the installed client.
func runChatExample(t *testing.T, unpacked, client string) {
	example := unpacked + "/examples/chat"
	entries, err := os.ReadDir(example)
	must(t, err)
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	want(t, "the example's files", strings.Join(names, " "), ".npmrc package-lock.json package.json page server sluice.yaml start.js")

	// So that no registry is needed, its other packages are the checkout's, where Node looks next.
	packages, err := filepath.Abs(root + "/examples/chat/node_modules")
	must(t, err)
	must(t, os.Symlink(packages, unpacked+"/examples/node_modules"))
	must(t, os.CopyFS(example+"/node_modules/@sluice", os.DirFS(client)))

	port := redistest.FreePort(t)
	chat := start(t, withEnv(exec.Command("node", example+"/start.js"), "SLUICE_STATE_DIR="+t.TempDir(), "PORT="+port, "GATEWAY_PORT="+redistest.FreePort(t)))
	defer chat.wantExit(0)
	defer chat.signal(syscall.SIGTERM) // which it passes on to its gateway
	gatewaytest.Await(t, "the example's start", func() bool { return strings.Contains(chat.stdout.String(), "The chat is at") })
	script := wantStatus(t, gatewaytest.Attach(t, "127.0.0.1:"+port).Do(http.MethodGet, "/app.js", "", ""), http.StatusOK)
	want(t, "whether the page has the client", strings.Contains(script, "sluice.batch"), true)
}
