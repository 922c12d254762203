//go:build unix

package redis

import (
	"cmp"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/hub"
	. "github.com/sluice/sluice/hub/internal/enginetest"
	"github.com/sluice/sluice/internal/redistest"
)

func checkRefusal(t *testing.T, err error, want string) {
	t.Helper()
	if text := fmt.Sprint(err); !strings.Contains(text, want) || strings.Contains(text, "hunter2") {
		t.Errorf("got %q, want %q in it and no password", text, want)
	}
}

func TestBadOptionsNameTheSetting(t *testing.T) {
	notPEM := writeFile(t, "ca.pem", []byte("hello"))
	for _, c := range []struct {
		Options
		want string
	}{
		{Options{URL: "redis://host"}, "redis-url: set redis-prefix or redis-channels"},
		{Options{URL: "host:6379", Prefix: "a"}, "redis-url: write"},
		{Options{URL: "redis:hunter2", Prefix: "a"}, "redis-url: write"},
		{Options{URL: "redis://:hunter2%@host", Prefix: "a"}, "percent-encode"},
		{Options{URL: "redis://:1/hunter2@host", Prefix: "a"}, "percent-encode"},
		{Options{URL: "redis://:1#hunter2@host", Prefix: "a"}, "percent-encode"},
		{Options{URL: "redis://:1?hunter2@host", Prefix: "a"}, "redis-url: the only parameters"},
		{Options{URL: "redis://host?protocol=2", Prefix: "a"}, "redis-url: the only parameters"},
		{Options{URL: "redis://host", Prefix: "a:__sluice__:"}, "redis-prefix:"},
		{Options{URL: "redis://host", Channels: []string{"a", ""}}, "redis-channels:"},
		{Options{URL: "redis://host", Prefix: "a", SentinelPassword: "hunter2"}, "redis-sentinel-password:"},
		{Options{URL: "redis://host", Prefix: "a", CAFile: notPEM}, "redis-ca-file: redis-url does not use TLS"},
		{Options{URL: "rediss://host", Prefix: "a", CertFile: notPEM}, "set both, or neither"},
		{Options{URL: "redis://host", Prefix: "a", CertFile: notPEM, KeyFile: notPEM}, "redis-cert-file: redis-url does not use TLS"},
		{Options{URL: "rediss://host", Prefix: "a", CertFile: notPEM, KeyFile: notPEM}, "redis-cert-file and redis-key-file: tls:"},
		{Options{URL: "rediss://host", Prefix: "a", CAFile: notPEM}, "holds no PEM certificate"},
		{Options{URL: "rediss://host", Prefix: "a", CAFile: notPEM + "x"}, "redis-ca-file: open"},
	} {
		_, err := New(c.Options)
		checkRefusal(t, err, c.want)
	}
}

func refusedStart(t *testing.T, options Options, want string) {
	t.Helper()
	options.Prefix, options.Logger = cmp.Or(options.Prefix, prefix), slog.New(slog.DiscardHandler)
	h, err := hub.New(hub.Options{Engine: engineFor(t, options)})
	if checkRefusal(t, err, want); err == nil {
		h.Close()
	}
}

func TestStartRefusesAnUnfitRedis(t *testing.T) {
	t.Parallel()
	locked := redistest.Start(t, "--requirepass", "right",
		"--user", "deaf", "on", ">hunter2", "~*", "resetchannels", "+@all",
		"--user", "keyless", "on", ">hunter2", "&*", "+@all")
	refusedStart(t, Options{URL: locked.URL}, "redis-url: Redis needs a password")
	refusedStart(t, Options{URL: locked.URL + "?addr=" + locked.Addr}, "redis-url: Redis needs a password")
	refusedStart(t, Options{URL: "redis://:right@" + locked.Addr + "?addr=" + locked.Addr}, "this is no Redis Cluster")
	refusedStart(t, Options{URL: "redis://:hunter2@" + locked.Addr}, "redis-url: WRONGPASS")
	refusedStart(t, Options{URL: "redis://:right@" + locked.Addr + "/99"}, "DB index is out of range")
	refusedStart(t, Options{URL: "redis://deaf:hunter2@" + locked.Addr}, "own channels, "+own+"*: NOPERM")
	refusedStart(t, Options{URL: "redis://keyless:hunter2@" + locked.Addr}, "the keys "+own+"*")

	group := redistest.StartGroup(t, "right", "watch")
	refusedStart(t, Options{URL: group.URL}, "check redis-sentinel-password")
	refusedStart(t, Options{URL: group.URL, SentinelPassword: "hunter2"}, "check redis-sentinel-password")
	refusedStart(t, Options{URL: group.URL + "x", SentinelPassword: "watch"}, `no master_set "mainx"`)
	refusedStart(t, Options{URL: "redis://:watch@" + group.Sentinel.Addr}, "this is a Sentinel")
}

// selfSigned returns the files of a certificate for some host names or, without any, for the loopback address.
func selfSigned(t *testing.T, names ...string) (certificateFile, keyFile string) {
	public, private, _ := ed25519.GenerateKey(rand.Reader)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), DNSNames: names}
	if len(names) == 0 {
		template.IPAddresses = []net.IP{{127, 0, 0, 1}}
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	Equal(t, "making a certificate", err, nil)
	key, _ := x509.MarshalPKCS8PrivateKey(private)
	text := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}))
	certificateFile = writeFile(t, "cert.pem", []byte(strings.ReplaceAll(text, "\n", "\r\n")))
	keyFile = writeFile(t, "key.pem", pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))
	return certificateFile, keyFile
}

func TestClientCertificate(t *testing.T) {
	t.Parallel()
	certificate, key := selfSigned(t)
	untrusted, untrustedKey := selfSigned(t)
	for _, version := range []string{"TLSv1.2", "TLSv1.3"} {
		settings := []string{"--tls-cert-file", certificate, "--tls-key-file", key, "--tls-ca-cert-file", certificate, "--tls-protocols", version, "--tls-port"}
		port, sentinelPort := redistest.FreePort(t), redistest.FreePort(t)
		redis := redistest.Start(t, append(settings, port)...)
		redistest.StartSentinel(t, "127.0.0.1:"+port, append(settings, sentinelPort)...)
		direct := "rediss://127.0.0.1:" + port
		for _, url := range []string{direct, "rediss://127.0.0.1:" + sentinelPort + "?master_set=main"} {
			refusedStart(t, Options{URL: url, CAFile: certificate}, "wants a client certificate: set redis-cert-file")
			refusedStart(t, Options{URL: url, CAFile: certificate, CertFile: untrusted, KeyFile: untrustedKey}, "did not accept the certificate")
			n := Start(t, engineFor(t, Options{URL: url, Prefix: prefix, CAFile: certificate, CertFile: certificate, KeyFile: key}), Rules)
			c := n.Follow("chat", Plain)
			n.Say("chat", "hello")
			c.Expect("hello")
		}
		redis.CLI("CONFIG", "SET", "tls-auth-clients", "optional")
		Equal(t, "where it is optional", Start(t, engineFor(t, Options{URL: direct, Prefix: prefix, CAFile: certificate}), Rules).Ready(), nil)
	}
}

func TestTLSAndUnixSockets(t *testing.T) {
	t.Parallel()
	certificateFile, keyFile := selfSigned(t)
	port, socket := redistest.FreePort(t), filepath.Join(t.TempDir(), "s")
	redistest.Start(t, "--tls-port", port, "--tls-cert-file", certificateFile, "--tls-key-file", keyFile,
		"--tls-auth-clients", "no", "--unixsocket", socket, "--requirepass", "p/ss")
	url := "rediss://:p%2Fss@127.0.0.1:" + port + "\r\n"
	refusedStart(t, Options{URL: url}, "redis-url: tls: failed to verify certificate")
	c := Start(t, engineFor(t, Options{URL: url, Prefix: prefix, CAFile: certificateFile}), Rules).Follow("chat", Plain)
	join(t, "unix://:p%2Fss@"+socket).Say("chat", "hello")
	c.Expect("hello")
}

func writeFile(t *testing.T, name string, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	Equal(t, "writing "+name, os.WriteFile(path, content, 0o600), nil)
	return path
}

// documentedACL returns the ACL SETUSER command from the docs.
func documentedACL(t *testing.T) []string {
	page, err := os.ReadFile("../../../docs/cluster.md")
	Equal(t, "reading the docs", err, nil)
	_, tail, _ := strings.Cut(string(page), "```\nACL SETUSER")
	rules, _, _ := strings.Cut(tail, "```")
	return strings.Fields("ACL SETUSER" + rules)
}
