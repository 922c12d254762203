package resp_test

import (
	"context"
	"encoding/pem"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	gt "github.com/sluice/sluice/internal/gatewaytest"
)

func (p *port) url() string {
	address := url.URL{Scheme: "redis", User: url.UserPassword("default", gt.Backend()), Host: p.address, Path: "/1"}
	if p.trust != nil {
		address.Scheme = "rediss"
	}
	return address.String()
}

func (p *port) certificateFile() string {
	server, _ := gt.Certificate()
	file := filepath.Join(p.t.TempDir(), "certificate.pem")
	if err := os.WriteFile(file, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificates[0].Certificate[0]}), 0o600); err != nil {
		p.t.Fatal(err)
	}
	return file
}

// program returns a command that is killed if it outlasts the test, or our patience.
func program(t *testing.T, name string, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), gt.Patience)
	t.Cleanup(cancel)
	return exec.CommandContext(ctx, name, args...)
}

func wantOutput(t *testing.T, command *exec.Cmd, want string) {
	t.Helper()
	if got, err := command.CombinedOutput(); err != nil || !fits(string(got), want) {
		t.Fatalf("%s: %v\n%s\nwant:\n%s", command.Path, err, got, want)
	}
}

func TestRedisCLI(t *testing.T) {
	onPaths(t, nil, func(t *testing.T, p *port) {
		cli := func(args ...string) *exec.Cmd {
			return program(t, "redis-cli", append([]string{"--no-auth-warning", "--cacert", p.certificateFile(), "-u", p.url()}, args...)...)
		}
		output, err := os.Create(filepath.Join(t.TempDir(), "output"))
		if err != nil {
			t.Fatal(err)
		}
		defer output.Close()
		subscriber := cli("SUBSCRIBE", "news")
		subscriber.Stdout = output
		if err := subscriber.Start(); err != nil {
			t.Fatal(err)
		}
		defer func() { _, _ = subscriber.Process.Kill(), subscriber.Wait() }()
		p.AwaitMetric("sluice_subscriptions", 1)

		wantOutput(t, cli("PUBLISH", "news", "one"), "1\n")
		wantOutput(t, cli("-3", "PUBLISH", "news", "two"), "1\n")
		pipe := cli("--pipe")
		pipe.Stdin = strings.NewReader("PUBLISH news \"and three\"\r\n")
		wantOutput(t, pipe, "…errors: 0, replies: 1\n")
		gt.Await(t, "redis-cli to print the messages", func() bool {
			printed, _ := os.ReadFile(output.Name())
			return string(printed) == "subscribe\nnews\n1\nmessage\nnews\none\nmessage\nnews\ntwo\nmessage\nnews\nand three\n"
		})
	})
}

func TestGoRedis(t *testing.T) {
	onPaths(t, nil, func(t *testing.T, p *port) {
		for _, protocol := range []int{2, 3} {
			settings, err := redis.ParseURL(p.url())
			if err != nil {
				t.Fatal(err)
			}
			settings.Protocol, settings.ClientName, settings.TLSConfig, settings.ReadTimeout = protocol, "worker", p.trust, gt.Patience
			ctx, c, channel := t.Context(), redis.NewClient(settings), fmt.Sprint("news.", protocol)
			defer c.Close()
			subscription := c.PSubscribe(ctx, channel+"*")
			defer subscription.Close()
			expect := func(want string) {
				t.Helper()
				if got, err := subscription.ReceiveTimeout(ctx, gt.Patience); err != nil || fmt.Sprint(got) != want {
					t.Fatalf("got %v (%v), want %s", got, err, want)
				}
			}
			expect("psubscribe: " + channel + "*")
			if receivers, err := c.Publish(ctx, channel, "one").Result(); err != nil || receivers != 1 {
				t.Fatal(receivers, err)
			}
			expect("Message<" + channel + ": one>")
			if _, err := c.TxPipelined(ctx, func(tx redis.Pipeliner) error { return tx.Publish(ctx, channel, "two").Err() }); err != nil {
				t.Fatal(err)
			}
			expect("Message<" + channel + ": two>")
			if err := subscription.Ping(ctx, "alive"); err != nil {
				t.Fatal(err)
			}
			expect("Pong<alive>")
		}
	})
}

func TestNodeClients(t *testing.T) {
	onPaths(t, nil, func(t *testing.T, p *port) {
		node := program(t, "node", "testdata/clients.mjs")
		node.Env = append(os.Environ(), "REDIS_URL="+p.url(), "NODE_EXTRA_CA_CERTS="+p.certificateFile())
		var want string
		for _, name := range []string{"ioredis2", "node-redis2", "ioredis3", "node-redis3"} {
			want += name + " replies: 2 2 heard: one, pattern one, two, pattern two\n"
		}
		wantOutput(t, node, want)
	})
}
