package resp_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	gt "github.com/sluice/sluice/internal/gatewaytest"
	"github.com/sluice/sluice/internal/redistest"
)

func TestThePasswordIsAToken(t *testing.T) {
	onPaths(t, nil, func(t *testing.T, p *port) {
		c, alice := p.dial(), gt.User("alice", "a")
		for _, command := range []string{"PING", "PUBLISH a b", "SUBSCRIBE a", "INFO", "MULTI", "CLIENT LIST", "CONFIG GET *", "HELLO 3"} {
			c.do(command, "-NOAUTH …")
		}
		c.do("AUTH secret", "-WRONGPASS the token is malformed…")
		c.do("HELLO 3 AUTH default "+gt.Sign("another key, of 32 bytes or more..", gt.Claims{"sub": "a"}), "-WRONGPASS the token's signature is invalid")
		c.do("AUTH anyone "+alice, "+OK")
		c.do("AUTH "+gt.User("bob", "*"), "-WRONGPASS …cannot renew it")
		c.do("PUBLISH a b", ":0")
		c.do("RESET", "+RESET")
		c.do("PUBLISH a b", "-NOAUTH …")

		c.do("AUTH "+gt.Sign(gt.Secret, gt.Claims{"sub": "bob", "groups": strings.Repeat("x", 12_000)}), "+OK")
	})
}

func TestNoLoginIsNeededInDevelopment(t *testing.T) {
	onPaths(t, func(o *options) { o.Dev = true }, func(t *testing.T, p *port) {
		c := p.dial()
		c.send("PUBLISH a b\r\nRESET\r\nPUBSUB NUMPAT\r\n")
		c.expect(":0", "+RESET", ":0")

		// What a page on any site can make a browser send.
		c.do("SUBSCRIBE a", "*[subscribe a :1]")
		for _, method := range []string{"POST", "PUT"} {
			page := p.dial()
			page.send(method + " / HTTP/1.1\r\nHost: localhost\r\n\r\nPUBLISH a forged\r\n")
			if method != "POST" {
				page.expect("-ERR unknown command…")
			}
			page.expectEnd()
		}
		c.do("PING", "*[pong ]")
	})
}

func TestAnonymousGrantsNeedNoLogin(t *testing.T) {
	onPaths(t, func(o *options) { o.Grants.Anonymous.Subscribe = []string{"status.*"} }, func(t *testing.T, p *port) {
		c := p.dial()
		c.do("PUBLISH status.db up", "-NOPERM without a token…")
		c.do("PUBSUB CHANNELS", "-NOAUTH this needs an admin token")
		c.do("SUBSCRIBE status.db", "*[subscribe status.db :1]")
	})
}

func TestGrantsBindEveryCommand(t *testing.T) {
	onPaths(t, nil, func(t *testing.T, p *port) {
		c, watcher := p.login(gt.User("alice", "room.*")), p.login(gt.Backend())
		watcher.do("PSUBSCRIBE *", "*[psubscribe * :1]")
		for _, command := range []string{"SUBSCRIBE room.1 secret", "PSUBSCRIBE room.1* room*", "PUBSUB CHANNELS", "PUBSUB NUMSUB a", "PUBSUB NUMPAT",
			"CLIENT LIST", "CONFIG GET *", "CONFIG SET maxmemory-clients 1"} {
			c.do(command, "-NOPERM …")
		}
		c.do("client|list", "-ERR unknown command 'client|list'")
		for _, refused := range []string{"PUBLISH secret x", "SUBSCRIBE secret", "CLIENT LIST"} {
			c.send("MULTI\r\nPUBLISH room.1 lost\r\n" + refused + "\r\nPING\r\nEXEC\r\n")
			c.expect("+OK", "+QUEUED", "-NOPERM …", "+QUEUED", "-EXECABORT …")
		}
		c.send("PUBLISH room.1 first\r\nPUBLISH secret x\r\nPUBLISH room.\xff x\r\nPUBLISH '' x\r\nPUBLISH room.2 last\r\n")
		c.expect(":1", `-NOPERM the token does not grant publish on "secret"`, "-ERR bad_request: …not UTF-8", "-ERR bad_request: …1 to 512 bytes…", ":1")
		watcher.expect("*[pmessage * room.1 first]", "*[pmessage * room.2 last]")

		admin := p.login(gt.Admin())
		admin.send("MULTI\r\nAUTH " + gt.Backend() + "\r\nPUBSUB NUMPAT\r\nEXEC\r\n")
		admin.expect("+OK", "+QUEUED", "+QUEUED", "*[+OK -NOPERM …]")
	})
}

func TestAnErrorRepeatsNoTokenAndForgesNoLine(t *testing.T) {
	onPaths(t, nil, func(t *testing.T, p *port) {
		token := gt.User("alice", "a")
		user, admin := p.login(token), p.login(gt.Admin())
		for c, commands := range map[*client][]string{
			user:  {"X", "AUHT X", "AUHT default X", "HELLO 3 X", "HELLO 3 AUTH X", "PUBLISH X m", "SUBSCRIBE X", "CLIENT X", "CLIENT SETINFO X x"},
			admin: {"CONFIG SET X 1", "CONFIG SET maxmemory-clients X", "CONFIG SET client-output-buffer-limit X", "CLIENT LIST TYPE X"},
		} {
			for _, command := range commands {
				for _, text := range []string{token, "a\r\n+OK"} {
					if got := c.do(strings.Replace(command, "X", text, 1), "-…"); strings.Contains(strings.ToLower(got), "eyj") {
						t.Errorf("%s: %s", command, got)
					}
					c.do("PING", "+PONG")
				}
			}
		}
		user.do("CLIENT SETNAME "+token, "+OK")
		admin.do("CLIENT LIST", "… name=(token) …")
	})
}

func TestAStrangerIsClosedAtAuthTimeout(t *testing.T) {
	onPaths(t, func(o *options) { o.AuthTimeout = 0 }, func(t *testing.T, p *port) {
		silent := dial(t, p.address, nil) // with TLS, its handshake must hold up nobody
		member, unauthenticated := p.login(gt.Backend()), p.dial()
		unauthenticated.do("AUTH wrong", "-WRONGPASS …")
		brief := gt.Options()
		brief.AuthTimeout = 100 * time.Millisecond
		if err := p.Reload(brief); err != nil {
			t.Fatal(err)
		}
		unauthenticated.expect("-NOAUTH no valid token within auth-timeout")
		unauthenticated.expectEnd()
		p.awaitCloses("auth_timeout", 2)
		silent.Close()
		member.do("PING", "+PONG")
	})
}

func TestAConnectionEndsWithItsTokenUnlessRenewed(t *testing.T) {
	onPaths(t, nil, func(t *testing.T, p *port) {
		brief := gt.Sign(gt.Secret, gt.Claims{"sub": "alice", "exp": time.Now().Unix() + 5, "sluice": gt.Claims{"subscribe": []string{"a"}}})
		expiring, renewed := p.login(brief), p.login(brief)
		expiring.do("SUBSCRIBE a", "*[subscribe a :1]")
		renewed.do("AUTH "+gt.User("alice", "a"), "+OK")
		expiring.expectEnd()
		renewed.do("PUBLISH a m", ":0")
		p.awaitCloses("expired", 1)

		p.Do(http.MethodPost, "/api/revoke", gt.Admin(), `{"sub":"alice"}`)
		renewed.expectEnd()
	})
}

func TestASubscriberThatLosesAGrantIsClosed(t *testing.T) {
	onPaths(t, nil, func(t *testing.T, p *port) {
		c := p.login(gt.User("alice", "a", "b"))
		c.send("HELLO 3\r\nSUBSCRIBE a\r\nAUTH " + gt.User("alice", "a") + "\r\nAUTH " + gt.User("alice", "b") + "\r\nPING\r\n")
		c.expect("%[…]", ">[subscribe a :1]", "+OK", "+OK")
		c.expectEnd()
		p.awaitCloses("grant_lost", 1)
	})
}

func TestInAClusterASubscriberIsClosedAtAGap(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	p := startPort(t, gt.Polled, func(o *options) { o.RedisURL, o.RedisPrefix = redis.URL, "app:" })
	publisher, subscriber := p.login(gt.Backend()), p.login(gt.Backend())
	subscriber.do("SUBSCRIBE a", "*[subscribe a :1]")
	publisher.do("PUBLISH a m", ":1")
	subscriber.expect("*[message a m]")

	redis.Kill()
	publisher.do("PUBLISH a lost", "-ERR unavailable: …")
	publisher.do("SUBSCRIBE b c", "-ERR unavailable: …")
	redis.Restart()
	subscriber.expectEnd()
	p.awaitCloses("gap", 1)
	publisher.do("PING", "+PONG")
}

func TestInAClusterASubscribeThatFailsMidwayLeavesNothing(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	redis.CLI("ACL", "SETUSER", "default", "resetchannels", "&app:[^x]*")
	p := startPort(t, gt.Polled, func(o *options) { o.RedisURL, o.RedisPrefix = redis.URL, "app:" })
	c := p.login(gt.Backend())
	c.do("SUBSCRIBE x a", "-NOPERM …")
	c.do("SUBSCRIBE a x", "-NOPERM …")
	c.expectEnd()
}
