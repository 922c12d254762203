package loadtest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/wire"
	"github.com/sluice/sluice/loadtest/internal/client"
)

// A greedKind is one way to make a gateway work hard without breaking any of its default limits.
type greedKind struct {
	name    string
	unit    string // of what it gets done
	clients int

	anonymous    bool // its clients have no token
	http         bool // they open no WebSocket
	usesPatterns bool // of the one user's

	prepare func(context.Context, *greed) (behaviour, error) // runs before the measured part
}

const (
	anonymousPatterns = "anonymous-patterns"
	historyMessages   = 1000
	longName          = 500 // bytes
)

var greedKinds = []greedKind{
	{name: "replays", unit: "replays begun by those that read", clients: userConnections, prepare: askForReplays},
	{name: "presence-pages", unit: "pages begun", clients: 1000, http: true, prepare: askForPresence},
	{name: "new-channels", unit: "messages published", clients: 1, prepare: startChannels},
	{name: "own-copies", unit: "messages published", clients: userConnections, usesPatterns: true, prepare: publishToSelf},
	{name: "empty-snapshots", unit: "patterns added", clients: userConnections, usesPatterns: true, prepare: searchKeptNames},
	{name: anonymousPatterns, unit: "patterns added", clients: 100, anonymous: true, prepare: addPublicPatterns},
	{name: "bad-commands", unit: "frames sent", clients: 400, anonymous: true, prepare: sendBadCommands},
	{name: "large-headers", unit: "requests sent", clients: 3000, anonymous: true, http: true, prepare: sendLargeHeaders},
}

func greedNames() (names []string) {
	for _, kind := range greedKinds {
		names = append(names, kind.name)
	}
	return names
}

func padName(name string) string { return name + strings.Repeat("a", longName-len(name)) }

// askForReplays asks for 30 MB of history. Half of the clients read it and ask again, and half read nothing.
func askForReplays(ctx context.Context, g *greed) (behaviour, error) {
	channel, messages, text := g.run.name(historyNames, "0"), g.scaled(historyMessages), strings.Repeat("x", 30_000)
	empty, err := g.run.probe(ctx, channel, "")
	if err != nil {
		return nil, err
	}
	if _, err := g.run.backend(ctx, slices.Repeat([][]byte{publishTo(channel, text).End()}, messages)); err != nil {
		return nil, err
	}
	if full, err := g.run.probe(ctx, channel, empty.Cursor); err != nil {
		return nil, err
	} else if !full.Recovered {
		return nil, g.run.lacksSettings("the history was not replayed: too little is kept, or the hard limit is below 32mb")
	}
	request, ping := client.AppendText(nil, subscribeSince(channel, empty.Cursor)), client.AppendText(nil, []byte(`{"type":"ping"}`))
	return func(ctx context.Context, conn *client.Conn, number int) error {
		for {
			if _, err := conn.Write(request); err != nil {
				return err
			} else if number%2 == 1 {
				return stall(ctx, conn, ping)
			}
			left, refused := messages, false
			err := conn.Listen(func(e client.Event) bool {
				if e.Is("error") || e.Is("gap") || e.Is("ok") && !bytes.Contains(e, []byte(`"recovered":true`)) {
					refused = true
				} else if g.count(e); e.Is("message") {
					left--
				}
				return refused || left == 0
			})
			if refused {
				return wire.Refusal{}
			} else if err != nil {
				return err
			}
		}
	}, nil
}

// askForPresence asks for a page of 1,000 entries of 4 KB, and reads only its status.
func askForPresence(ctx context.Context, g *greed) (behaviour, error) {
	const keysInASession = 16
	channel, state := g.run.prefix+"presence", strings.Repeat("x", 4000)
	entries := numbered(g.scaled(1000), func(i int) wire.Object {
		return wire.Begin(nil, "track").String("channel", channel).String("key", strconv.Itoa(i)).String("state", state)
	})
	for some := range slices.Chunk(entries, keysInASession) {
		if _, err := g.run.backend(ctx, some); err != nil {
			return nil, err
		}
	}
	base := g.run.monitor.base
	request := fmt.Appendf(nil, "GET %s?limit=1000&channel=%s HTTP/1.1\r\nHost: %s\r\nAuthorization: Bearer %s\r\n\r\n",
		base.JoinPath("api/presence").RequestURI(), url.QueryEscape(channel), base.Host, g.token)
	return func(ctx context.Context, conn *client.Conn, _ int) error {
		if _, err := conn.Write(request); err != nil {
			return err
		}
		if err := readStatus(conn); err != nil {
			return err
		}
		g.done.Add(1)
		return stall(ctx, conn, []byte("G")) // a next request that never ends, and so is not refused as malformed
	}, nil
}

// startChannels spends a session's whole burst on new kept channels with long names, and reconnects for another.
func startChannels(ctx context.Context, g *greed) (behaviour, error) {
	const digits = 12
	burst, next := g.scaled(1090), int64(1e11) // the one client owns next
	prefix := padName(g.run.name(keptNames, "new."))[:longName-digits]
	frame := arrayFrame(numbered(burst, func(int) wire.Object { return publishTo(prefix+strings.Repeat("#", digits), "").Int("id", 1) }))
	// Only the numbers are written anew, which keeps the generator's garbage from delaying the bystanders.
	var places []int
	for i, at := 0, 0; i < burst; i++ {
		at += bytes.Index(frame[at:], []byte(prefix)) + len(prefix)
		places = append(places, at)
	}
	return func(ctx context.Context, conn *client.Conn, _ int) error {
		for _, at := range places {
			next++
			strconv.AppendInt(frame[at:at], next, 10)
		}
		refused := g.refused.Load()
		err := g.ask(conn, frame, burst)
		if g.refused.Load() > refused {
			sleep(ctx, retryPause)
		}
		return err
	}, g.run.checkKept(ctx)
}

// publishToSelf holds many patterns that all match one channel, publishes there, and reads everything.
func publishToSelf(_ context.Context, g *greed) (behaviour, error) {
	prefix := g.run.prefix + "copies."
	patterns := arrayFrame(numbered(g.patterns, func(i int) wire.Object {
		return psubscribe(prefix + strings.NewReplacer("0", "a", "1", "?").Replace(fmt.Sprintf("%08b", i)))
	}))
	message := func(size int) []byte {
		return client.AppendText(nil, publishTo(prefix+"aaaaaaaa", strings.Repeat("x", size)).Int("id", 1).End())
	}
	small, large := message(16), message(g.scaled(900_000))
	return func(ctx context.Context, conn *client.Conn, number int) error {
		ctx, cancel := context.WithCancel(ctx)
		var writing sync.WaitGroup
		defer func() { cancel(); conn.Abort(); writing.Wait() }()
		writing.Go(func() {
			_, err := conn.Write(patterns) // the reader reports a failure
			for sent := 1; err == nil && sleep(ctx, 100*time.Millisecond); sent++ {
				if number == 0 && sent%15 == 0 { // which stays within client-byte-limit
					_, err = conn.Write(large)
				} else {
					_, err = conn.Write(small)
				}
			}
		})
		return conn.Listen(func(e client.Event) bool { g.count(e); return false })
	}, nil
}

// searchKeptNames opens latest on patterns that nearly match each of 1,000 long names, at every position.
func searchKeptNames(ctx context.Context, g *greed) (behaviour, error) {
	if err := g.run.checkKept(ctx); err != nil {
		return nil, err
	}
	prefix := g.run.name(keptNames, "long.")
	_, err := g.run.backend(ctx, numbered(g.scaled(1000), func(i int) wire.Object { return publishTo(padName(prefix+strconv.Itoa(i)), "") }))
	patterns := numbered(min(g.patterns, 250), func(i int) wire.Object {
		return psubscribe(fmt.Sprintf("%s*%sb%d*", prefix, strings.Repeat("a?", 100), i)).Bool("latest", true).Int("id", 1)
	})
	frame := arrayFrame(patterns)
	return func(ctx context.Context, conn *client.Conn, _ int) error {
		return holdPatterns(ctx, g, conn, frame, len(patterns))
	}, err
}

// addPublicPatterns adds patterns that all differ, and all begin with the same plain text.
func addPublicPatterns(ctx context.Context, g *greed) (behaviour, error) {
	prefix := g.run.name(publicNames, "status.")
	conn, err := client.Dial(ctx, client.Login{URL: g.run.socketURL, Commands: [][]byte{psubscribe(prefix + "*").End()}})
	if _, refused := errors.AsType[wire.Refusal](err); refused {
		return nil, g.run.lacksSettings("a client without a token may not subscribe")
	} else if err != nil {
		return nil, err
	}
	conn.Abort()
	frames := make([][]byte, g.clients)
	for number := range frames {
		frames[number] = arrayFrame(numbered(g.patterns, func(i int) wire.Object {
			return psubscribe(fmt.Sprintf("%s[%dx%d]", prefix, number, i)).Int("id", 1)
		}))
	}
	return func(ctx context.Context, conn *client.Conn, number int) error {
		return holdPatterns(ctx, g, conn, frames[number], g.patterns)
	}, nil
}

// holdPatterns stays long enough for all the clients' patterns to be there at once, and leaves so as to add them again.
func holdPatterns(ctx context.Context, g *greed, conn *client.Conn, frame []byte, count int) error {
	err := g.ask(conn, frame, count)
	if err == nil {
		sleep(ctx, 2*time.Second)
	}
	return err
}

// sendBadCommands sends 30 KB of commands each second, each of which earns an error, and reads nothing.
func sendBadCommands(_ context.Context, g *greed) (behaviour, error) {
	frame := arrayFrame(slices.Repeat([][]byte{[]byte("1")}, g.scaled(15_000)))
	return func(ctx context.Context, conn *client.Conn, _ int) error {
		for going := true; going; going = sleep(ctx, time.Second) {
			if _, err := conn.Write(frame); err != nil {
				return err
			}
			g.done.Add(1)
		}
		return nil
	}, nil
}

// sendLargeHeaders sends 63 KB of tiny headers, and never the body that they promise.
func sendLargeHeaders(_ context.Context, g *greed) (behaviour, error) {
	base := g.run.monitor.base
	request := fmt.Appendf(nil, "POST %s HTTP/1.1\r\nHost: %s\r\nContent-Length: 100\r\n", base.JoinPath("api/publish").RequestURI(), base.Host)
	for i := int64(0); len(request) < 63_000; i++ {
		request = append(strconv.AppendInt(request, i, 36), ":\r\n"...)
	}
	request = append(request, "\r\n"...)
	return func(_ context.Context, conn *client.Conn, _ int) error {
		if _, err := conn.Write(request); err != nil {
			return err
		}
		g.done.Add(1)
		return readStatus(conn)
	}, nil
}
