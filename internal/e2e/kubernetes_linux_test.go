package e2e

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	"go.yaml.in/yaml/v3"

	"github.com/sluice/sluice/gateway"
	"github.com/sluice/sluice/internal/gatewaytest"
	"github.com/sluice/sluice/internal/redistest"
)

// These tests build deploy/kubernetes, and run its container's command directly. They apply nothing to a cluster.

const (
	podSpec       = "Deployment/sluice.spec.template.spec"
	containerSpec = podSpec + ".containers.0"
)

// A manifest is a JSON object of what kustomize builds, by KIND/NAME.
type manifest struct {
	t    *testing.T
	json string
}

// kustomize builds a copy of the kustomization, in whose files each old text is replaced by the new one after it.
func kustomize(t *testing.T, edits ...string) manifest {
	t.Helper()
	tool := regexp.MustCompile(`KUSTOMIZE := (\S+)`).FindStringSubmatch(read(t, root+"/Makefile"))[1]
	compile(t, root, exec.Command("make", tool))
	folder := t.TempDir()
	sources, err := filepath.Glob(root + "/deploy/kubernetes/*")
	must(t, err)
	for _, source := range sources {
		save(t, filepath.Join(folder, filepath.Base(source)), strings.NewReplacer(edits...).Replace(read(t, source)))
	}
	objects := map[string]any{}
	for documents := yaml.NewDecoder(strings.NewReader(succeeds(t, exec.Command(filepath.Join(root, tool), "build", folder)))); ; {
		var object map[string]any
		err := documents.Decode(&object)
		if errors.Is(err, io.EOF) {
			break
		}
		must(t, err)
		objects[object["kind"].(string)+"/"+object["metadata"].(map[string]any)["name"].(string)] = object
	}
	text, err := json.Marshal(objects)
	must(t, err)
	return manifest{t, string(text)}
}

func (m manifest) get(path string) gjson.Result {
	m.t.Helper()
	value := gjson.Get(m.json, path)
	if !value.Exists() {
		m.t.Fatalf("the manifest has no %s", path)
	}
	return value
}

// port returns the number of the container's port that is named at the path.
func (m manifest) port(path string) string {
	m.t.Helper()
	return m.get(containerSpec + `.ports.#(name=="` + m.get(path).Str + `").containerPort`).Raw
}

// files returns the content of the volume that is mounted at the container's working directory.
func (m manifest) files() map[string]string {
	volume := m.get(containerSpec + `.volumeMounts.#(mountPath=="` + m.get(containerSpec+".workingDir").Str + `").name`).Str
	sources, files := m.get(podSpec+`.volumes.#(name=="`+volume+`").projected.sources`), map[string]string{}
	for name, text := range m.get("ConfigMap/" + sources.Get("#(configMap).configMap.name").Str + ".data").Map() {
		files[name] = text.Str
	}
	for name, encoded := range m.get("Secret/" + sources.Get("#(secret).secret.name").Str + ".data").Map() {
		text, err := base64.StdEncoding.DecodeString(encoded.Str)
		must(m.t, err)
		files[name] = string(text)
	}
	return files
}

// A pod has its own copy of the binary, so that commands in it find no other pod's process.
type pod struct {
	manifest
	binary, volume, state string
}

func newPod(m manifest) *pod {
	p := &pod{m, filepath.Join(m.t.TempDir(), "sluice"), m.t.TempDir(), m.t.TempDir()}
	compile(m.t, ".", exec.Command("cp", sluice(m.t).Path, p.binary))
	p.mount(m)
	return p
}

// mount updates the volume as the kubelet does: each file is a link through ..data, which is swapped.
func (p *pod) mount(m manifest) {
	data := p.t.TempDir()
	for name, text := range m.files() {
		save(p.t, filepath.Join(data, name), text)
		if err := os.Symlink("..data/"+name, filepath.Join(p.volume, name)); !errors.Is(err, os.ErrExist) {
			must(p.t, err)
		}
	}
	must(p.t, os.Symlink(data, p.volume+"/..next"))
	must(p.t, os.Rename(p.volume+"/..next", p.volume+"/..data"))
}

// exec prepares a command in the container. Only the addresses differ, since a test keeps to loopback.
func (p *pod) exec(args ...string) *exec.Cmd {
	command := exec.Command(p.binary, args...)
	command.Dir = p.volume
	for _, variable := range p.get(containerSpec + ".env").Array() {
		withEnv(command, variable.Get("name").Str+"="+variable.Get("value").Str)
	}
	return withEnv(command, "GORACE=atexit_sleep_ms=0", "SLUICE_STATE_DIR="+p.state, "SLUICE_LISTEN="+anyPort, "SLUICE_METRICS_LISTEN="+anyPort)
}

func (p *pod) command() *exec.Cmd {
	var args []string
	must(p.t, json.Unmarshal([]byte(p.get(containerSpec+".args").Raw), &args))
	return p.exec(args...)
}

func TestTheKustomizationsPartsAgree(t *testing.T) {
	m, dockerfile := kustomize(t), read(t, root+"/Dockerfile")
	var settings struct {
		Drain         time.Duration
		MetricsListen string `yaml:"metrics-listen"`
	}
	must(t, yaml.Unmarshal([]byte(m.files()["sluice.yaml"]), &settings))
	seconds := func(path string) time.Duration { return time.Duration(m.get(path).Int()) * time.Second }

	labels := m.get("Deployment/sluice.spec.template.metadata.labels").Raw
	for _, selector := range []string{"Deployment/sluice.spec.selector.matchLabels", "PodDisruptionBudget/sluice.spec.selector.matchLabels",
		"Service/sluice.spec.selector", "Service/sluice-metrics.spec.selector"} {
		want(t, selector, m.get(selector).Raw, labels)
	}
	want(t, "the nodes left in a disruption", m.get("Deployment/sluice.spec.replicas").Int()-m.get("PodDisruptionBudget/sluice.spec.maxUnavailable").Int(), 1)

	backend := m.get("Ingress/sluice.spec.rules.0.http.paths.0.backend.service")
	for _, path := range []string{"Service/" + backend.Get("name").Str + `.spec.ports.#(name=="` + backend.Get("port.name").Str + `").targetPort`,
		containerSpec + ".livenessProbe.httpGet.port", containerSpec + ".readinessProbe.httpGet.port"} {
		wantText(t, dockerfile, "\nENV SLUICE_LISTEN=:"+m.port(path)+"\n")
	}
	want(t, "metrics-listen", settings.MetricsListen, ":"+m.port("Service/sluice-metrics.spec.ports.0.targetPort"))

	wantText(t, dockerfile, "\nUSER "+m.get(podSpec+".securityContext.runAsUser").Raw+":"+m.get(podSpec+".securityContext.fsGroup").Raw+"\n")
	want(t, "a read-only root", m.get(containerSpec+".securityContext.readOnlyRootFilesystem").Bool(), true)

	if needed := seconds(containerSpec+".lifecycle.preStop.sleep.seconds") + settings.Drain + 7*time.Second; seconds(podSpec+".terminationGracePeriodSeconds") < needed {
		t.Errorf("the grace period is under the %v that a node may take to stop", needed)
	}
	for _, timeout := range []string{"proxy-read-timeout", "proxy-send-timeout"} {
		if seconds("Ingress/sluice.metadata.annotations.*/"+timeout) <= 2*gateway.Defaults().Heartbeat {
			t.Errorf("%s is not longer than two heartbeats", timeout)
		}
	}
}

func TestAPodDoesNotStartWithoutItsSecrets(t *testing.T) {
	fails(t, newPod(kustomize(t, "redis-url=", "redis-url=redis://127.0.0.1:1")).command(), "jwt-secret-file: the file is empty")
	fails(t, newPod(kustomize(t, "jwt-secret=", "jwt-secret="+secret)).command(), "redis-url-file: the file is empty")
}

func TestTwoPodsServeReloadAndDrain(t *testing.T) {
	redis := redistest.Start(t)
	withKey := func(key string, edits ...string) manifest {
		return kustomize(t, append(edits, "jwt-secret=", "jwt-secret="+key, "redis-url=", "redis-url="+redis.URL)...)
	}
	m := withKey(secret)
	first, second := newPod(m), newPod(m)
	fails(t, first.exec("reload"), "found 0 gateways")
	a, b := launch(t, first.command()), launch(t, second.command())
	live, ready := m.get(containerSpec+".livenessProbe.httpGet.path").Str, m.get(containerSpec+".readinessProbe.httpGet.path").Str
	awaitReadiness := func(n *node, status int) {
		gatewaytest.Await(t, "the readiness probe", func() bool { return n.Do(http.MethodGet, ready, "", "").Status == status })
		n.get(http.StatusOK, live, "")
	}
	awaitReadiness(a, http.StatusOK)
	awaitReadiness(b, http.StatusOK)
	reader := a.subscriber("news")
	b.publish(http.StatusOK, gatewaytest.Backend(), "news", "1")
	reader.Expect(`{"data":1}`)
	wantText(t, wantStatus(t, gatewaytest.Attach(t, a.address("metrics-listen")).Do(http.MethodGet, "/metrics", "", ""), http.StatusOK), "\nsluice_sessions 1\n")

	first.mount(withKey(secret, "drain:", "drian:"))
	fails(t, first.exec("check"), "drian")
	first.mount(withKey(otherSecret, "drain:", "jwt-old-secret: "+secret+"\ndrain:"))
	succeeds(t, first.exec("check"))
	a.get(http.StatusUnauthorized, "/api/limits", adminSignedBy(otherSecret))
	succeeds(t, first.exec("reload"))
	a.awaitLog("the settings were reloaded")
	a.publish(http.StatusOK, adminSignedBy(otherSecret), "news", "2")
	reader.Expect(`{"data":2}`)

	launch(t, second.command())
	fails(t, second.exec("reload"), "found 2 gateways")

	a.signal(syscall.SIGTERM)
	reader.ExpectClose(1012)
	a.wantExit(0)
	written, err := os.ReadDir(first.state)
	must(t, err)
	want(t, "the files in state-dir, for which the pod has no volume", len(written), 0)

	redis.Kill()
	awaitReadiness(b, http.StatusServiceUnavailable)
}
