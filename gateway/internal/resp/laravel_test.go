package resp_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	gt "github.com/sluice/sluice/internal/gatewaytest"
)

const laravelScript = "for i = 2, #ARGV do\n  redis.call('publish', ARGV[i], ARGV[1])\nend"

func broadcast(payload string, channels ...string) string {
	return request(append([]string{"EVAL", laravelScript, "0", payload}, channels...)...)
}

func TestABroadcastIsAPublishToEachChannel(t *testing.T) {
	onPaths(t, nil, func(t *testing.T, p *port) {
		c := p.login(gt.User("bob", "a.*"))
		c.send("HELLO 3\r\nPSUBSCRIBE a.*\r\n")
		c.expect("%[…]", ">[psubscribe a.* :1]")
		heard := func(channel, data string) string { return ">[pmessage a.* " + channel + " " + data + "]" }

		c.send("PUBLISH a.0 x\r\n" + broadcast("y", "a.1", "a.2") + broadcast("to nobody"))
		c.expect(":1", heard("a.0", "x"), "_", heard("a.1", "y"), heard("a.2", "y"), "_")
		c.send(request("eval", "\t"+strings.ReplaceAll(laravelScript, "\n", "\r\n    ")+"\n", "1", "a key", "z", "a.1"))
		c.expect("_", heard("a.1", "z"))
		c.send("MULTI\r\nPUBLISH a.0 x\r\n" + broadcast("y", "a.1") + "EXEC\r\n")
		c.expect("+OK", "+QUEUED", "+QUEUED", "*[:1 _]", heard("a.0", "x"), heard("a.1", "y"))

		c.send(broadcast("x", "a.1", "b") + broadcast("x", "a.1", "") + "MULTI\r\n" + broadcast("x", "b") + "EXEC\r\nPING\r\n")
		c.expect("-NOPERM …", "-FAILED bad_request: …", "+OK", "-NOPERM …", "-EXECABORT …", "+PONG")

		var many []string // for several batches
		for i := range 2500 {
			many = append(many, fmt.Sprint("a.", i))
		}
		backend := p.login(gt.Backend())
		backend.send(broadcast("m", many...))
		backend.expect("$-1")
		for _, channel := range many {
			c.expect(heard(channel, "m"))
		}
		unauthenticated := p.dial()
		unauthenticated.send(broadcast("x", "a.1"))
		unauthenticated.expect("-NOAUTH …")
	})
}

func TestEachChannelOfABroadcastCountsAgainstTheLimits(t *testing.T) {
	onPaths(t, func(o *options) { o.ClientByteLimit = 1 }, func(t *testing.T, p *port) {
		c := p.login(gt.User("bob", "*"))
		c.send(broadcast(strings.Repeat("x", 600<<10), "a", "b"))
		c.expect("-FAILED rate_limited: client-byte-limit…")
		c.send(broadcast("x", slices.Repeat([]string{"a"}, 60_000)...))
		c.expect("-FAILED rate_limited: client-rate-limit…")
	})
}

func TestAnyOtherScriptIsRefused(t *testing.T) {
	onPaths(t, nil, func(t *testing.T, p *port) {
		c := p.login(gt.Backend())
		for _, script := range []string{"", "return 1", laravelScript + " return 1", "-- " + laravelScript, strings.Replace(laravelScript, "2", "1", 1)} {
			c.send(request("EVAL", script, "0", "x", "a"))
			c.expect("-ERR EVAL runs only Laravel's broadcast script…")
		}
		for keys, refusal := range map[string]string{"x": "not an integer", "-1": "negative", "3": "greater than"} {
			c.send(request("EVAL", laravelScript, keys, "x", "a"))
			c.expect("-…" + refusal + "…")
		}
		p.AwaitMetric("sluice_published_total", 0)
		if lines := strings.Count(p.Log(), "refused a script"); lines != 1 {
			t.Errorf("the log has %d lines about it, want 1", lines)
		}
	})
}
