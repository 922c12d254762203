//go:build unix

package e2e

import (
	"crypto/x509"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

func TestFilesAsPeopleSaveThem(t *testing.T) {
	key := newKey(t)
	public, err := x509.MarshalPKIXPublicKey(key.Public())
	must(t, err)
	token, err := jwt.NewWithClaims(jwt.SigningMethodES256, jwt.MapClaims{"sub": "zoë", "exp": time.Now().Add(time.Hour).Unix()}).SignedString(key)
	must(t, err)
	const settings = `# Réglages
maxmemory-clients: 64MB
grants:
  users:
    subscribe:
      - café:{sub}
    publish:
      - café:{sub}
`
	for name, saved := range map[string]func(string) string{
		"CRLF":                 func(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") },
		"a byte order mark":    func(text string) string { return "\ufeff" + text },
		"no final newline":     strings.TrimSpace,
		"blank lines":          func(text string) string { return "\n" + text + "\n\n" },
		"spaces at lines' end": func(text string) string { return strings.ReplaceAll(text, "\n", "  \n") },
	} {
		t.Run(name, func(t *testing.T) {
			n := launch(t, serveCommand(t, "--config", file(t, saved(settings)), "--jwt-secret-file", file(t, saved(secret+"\n")),
				"--jwt-public-key", file(t, saved(pemText("PUBLIC KEY", public)))))
			want(t, "maxmemory-clients", n.metrics()["sluice_max_held_bytes"], 64<<20)
			reader := n.Login(token)
			reader.OK(`"type":"subscribe","channel":"café:zoë"`)
			body := saved("{\n\"channel\": \"café:zoë\",\n\"data\": \"déjà\"\n}\n")
			wantStatus(t, n.Do(http.MethodPost, "/api/publish", token, body), http.StatusOK)
			reader.Expect(`{"from":"zoë","data":"déjà"}`)
		})
	}
}
