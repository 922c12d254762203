package session

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/auth"
	"github.com/sluice/sluice/hub"
	"github.com/sluice/sluice/hub/engine"
	"github.com/sluice/sluice/hub/engine/local"
	"github.com/sluice/sluice/hub/queue"
)

// A peer is a whole transport without a socket. Its events are words that end in a semicolon.
type peer struct {
	Session
	pending []func()
	input   int
}

var words = &hub.Format{Message: func(dst []byte, m *engine.Message, _ engine.Name) ([]byte, []byte, string) {
	return append(dst, m.Channel+"="...), m.Data, ";"
}}

func (*peer) Name() string                       { return "test" }
func (p *peer) Commands() Commands               { return p }
func (p *peer) Idle() int                        { return p.input }
func (*peer) FrameReplies(text []byte) []byte    { return slices.Clone(text) }
func (*peer) Upcoming(func(Action, string) bool) {}
func (*peer) Wake(bool)                          {}
func (*peer) Stop()                              {}
func (*peer) Abort()                             {}
func (*peer) AwaitReader()                       {}
func (*peer) Silence() time.Duration             { return 0 }

func (*peer) NoticeFrame(n Notice) []byte {
	if n.Type != UnsubscribedNotice {
		return []byte(n.Type + ";")
	}
	name := n.Name
	return []byte("lost " + name.Text + ";")
}
func (*peer) LastFrame(why *Reason) ([]byte, bool) { return []byte("closed " + why.Name + ";"), true }

func (*peer) AppendResult(replies, id []byte, result engine.Result) []byte {
	return fmt.Appendf(replies, "%s reached %d;", id, result.Receivers)
}

func (p *peer) ReadCommands() {
	for ; len(p.pending) > 0 && !p.Closing(); p.pending = p.pending[1:] {
		p.pending[0]()
		p.EndCommand()
	}
}

// give runs commands as one read of input, and returns all that has been queued.
func (p *peer) give(commands ...func()) string {
	p.pending = commands
	p.Readable()
	return p.read()
}

func (p *peer) read() string {
	var output []byte
	for more := true; more; {
		before := len(output)
		output = append(output, slices.Concat(p.Queue().Unsent(make([][]byte, 0, 64), 1<<20)...)...)
		more = p.Queue().Sent(len(output) - before)
	}
	return string(output)
}

func (p *peer) reply(text string) {
	replies := p.Replies()
	*replies = append(*replies, text+";"...)
}

func (p *peer) refuse(err error) {
	if err != nil {
		p.reply(string(CodeOf(err)))
	}
}

func (p *peer) subscribe(names ...string) func() {
	var command Subscribe
	for _, name := range names {
		command.Names = append(command.Names, engine.Name{Text: name, Pattern: strings.Contains(name, "*")})
	}
	return func() { p.refuse(p.Subscribe(command, func(c hub.Confirmation) { p.reply("joined " + c.Name.Text) })) }
}

func (p *peer) publish(channel, data string) func() {
	return func() {
		p.refuse(p.Publish(Publish{ID: []byte(data[:min(len(data), 20)]), Channel: []byte(channel), Data: []byte(data)}))
	}
}

func (p *peer) login(user string, globs ...string) func() {
	token := must(auth.Sign(secret, auth.Token{User: user, Grants: auth.Grants{Subscribe: globs, Publish: globs}}))
	return func() { p.refuse(p.Login(token)) }
}

func newRegistry(t *testing.T, authorizer Authorizer) *Registry {
	return newRegistryOn(t, local.Start, authorizer)
}

func newRegistryOn(t *testing.T, start engine.Start, authorizer Authorizer) *Registry {
	r := must(NewRegistry(Options{Verifier: must(auth.NewVerifier(granting)), Authorizer: authorizer, Log: slog.New(slog.DiscardHandler),
		Hub: hub.Options{Engine: start, Retention: engine.Retention{Rules: []engine.Rule{{Match: "kept*", Keep: 1, TTL: time.Hour}}},
			Limits: queue.Limits{MaxPayload: 1 << 20}, Written: func(time.Duration) {}}}))
	t.Cleanup(r.Close)
	return r
}

// newPeer returns one that is not open yet.
func newPeer(r *Registry) *peer {
	p := new(peer)
	r.Init(&p.Session, p, words, p, "nowhere")
	return p
}

func open(r *Registry) *peer {
	p := newPeer(r)
	p.Open()
	return p
}

func want[T comparable](t *testing.T, what string, got, wanted T) {
	t.Helper()
	if got != wanted {
		t.Fatalf("%s: got %v, want %v", what, got, wanted)
	}
}
