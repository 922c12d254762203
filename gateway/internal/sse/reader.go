package sse

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"time"

	"github.com/sluice/sluice/gateway/internal/jsonproto"
	"github.com/sluice/sluice/gateway/internal/session"
	"github.com/sluice/sluice/hub"
	"github.com/sluice/sluice/internal/wire"
)

const lastEventID = "Last-Event-ID"

// EventSource waits for between one and two of these before it comes back, so that a crowd is spread out.
const (
	usualRetry = time.Second
	fullRetry  = 10 * time.Second
)

// A Reader is the session of GET /sse, whose only commands are the subscriptions in its URL.
type Reader struct {
	Stream
	commands *jsonproto.Commands // while it subscribes
}

// Accept subscribes for a request whose origin has been checked, and returns the Reader for the caller to Serve.
// It calls open with what opens the session. The caller answers a refusal.
func Accept(w http.ResponseWriter, request *http.Request, token, address string, sessions *session.Registry, open func(func()) error) (*Reader, error) {
	q, err := parseQuery(request.URL.RawQuery)
	if err != nil {
		return nil, err
	}
	r := new(Reader)
	if err := r.Init(sessions, r, single, w, request, address); err != nil {
		return nil, err
	}
	if err := open(r.Open); err != nil {
		return nil, err
	}
	r.Do(func() {
		if token != "" {
			err = r.Login(token)
		}
		if err == nil {
			err = r.subscribe(q, request.Header.Get(lastEventID))
		}
	})
	if why := r.Reason(); why != nil {
		err = cmp.Or(err, session.Refuse(codeOf(why), "%s", why.Text))
	}
	if err != nil {
		r.Cancel()
		return nil, err
	}
	return r, nil
}

// subscribe opens the stream with any gaps, and then the id that they are behind.
func (r *Reader) subscribe(q *query, id string) error {
	from := q.since
	if id != "" {
		from = parseID(id)
	}
	frame, err := q.commands(from, r.MaxInput())
	if err != nil {
		return err
	}
	start, lines := r.Queue().Reserve(), appendRetry(nil, usualRetry)
	var cursors []string
	r.commands = &jsonproto.Commands{Session: &r.Session}
	defer func() { r.commands.Parser.Release(); r.commands = nil }()
	err = r.commands.RunSubscribes(frame, func(c hub.Confirmation) {
		resumes := id != "" || len(q.since) > 0 && !c.Name.Pattern
		if resumes && (c.Recovered == nil || !*c.Recovered) {
			lines = r.Encoding().appendData(lines, jsonproto.NoticeEvent(session.Notice{Type: session.GapNotice, Name: c.Name}))
		}
		if c.Position.Epoch != 0 {
			cursors = append(cursors, string(c.Position.AppendCursor(nil, c.Name.Text)))
		}
	})
	// The id goes with an event, since not every client takes note of one that stands alone.
	ok := wire.Begin(nil, "ok").String("session", r.ID()).Int("count", int64(r.Subscriptions())).End()
	r.Queue().Fill(start, r.Encoding().Text(r.Encoding().appendData(appendID(lines, formatID(cursors)), ok)))
	return err
}

func appendID(lines []byte, id string) []byte { return fmt.Appendf(lines, "id: %s\n", id) }

func appendRetry(lines []byte, least time.Duration) []byte {
	return fmt.Appendf(lines, "retry: %d\n", (least + rand.N(least)).Milliseconds()) //nolint:gosec // nothing is secret
}

func errorEvent(code session.Code, message string) wire.Object {
	return wire.Begin(nil, "error").String("code", string(code)).String("message", message)
}

// Name implements session.Protocol, as do the methods that follow.
func (*Reader) Name() string { return "sse" }

// ReadCommands has none to read.
func (*Reader) ReadCommands() {}

// Idle has nothing to give up.
func (*Reader) Idle() (heldBytes int) { return 0 }

// Commands lets the URL's channels share a question to the backend.
func (r *Reader) Commands() session.Commands { return r.commands }

// FrameReplies is never called, since a Reader's commands have no replies.
func (r *Reader) FrameReplies(replies []byte) []byte { return r.Encoding().Frame(replies) }

// NoticeFrame ends the stream where a client would subscribe again, since coming back is a reader's only way to.
func (r *Reader) NoticeFrame(n session.Notice) []byte {
	if n.Type == session.UnsubscribedNotice && n.Code == session.Unavailable {
		r.Close(session.GrantUnknown)
	}
	return r.Encoding().Frame(jsonproto.NoticeEvent(n))
}

// LastFrame says why the stream ends, and when to come back.
func (r *Reader) LastFrame(why *session.Reason) (frame []byte, send bool) {
	var lines []byte
	switch {
	case why.Code == session.Operator.Code && r.Identity().Anonymous: // a token is refused by itself, or may be replaced
		lines = appendID(nil, closedID)
	case why.Code == session.NodeFull.Code:
		lines = appendRetry(nil, fullRetry)
	}
	e := r.Encoding()
	return e.Last(e.Text(e.appendData(lines, errorEvent(codeOf(why), why.Text).Int("close", int64(why.Code)).End()))), true
}

func codeOf(why *session.Reason) session.Code {
	switch why.Code {
	case session.Refused.Code, session.Expired.Code, session.Revoked.Code:
		return session.Unauthorized
	case session.NodeFull.Code:
		return session.TooMany
	case session.ProtocolError.Code:
		return session.BadRequest
	}
	return session.Unavailable
}

// WasClosed reports whether a request is from an EventSource that should stop, which status 204 makes it do.
func WasClosed(r *http.Request) bool { return r.Header.Get(lastEventID) == closedID }

// Postpone answers an EventSource that is coming back with a refusal that will pass, and leaves any other unanswered.
// The status is 200, since after any other it would give up for good.
func Postpone(w http.ResponseWriter, r *http.Request, refusal error) {
	code, retry := session.CodeOf(refusal), usualRetry
	switch {
	case r.Header.Get(lastEventID) == "" || !strings.Contains(r.Header.Get("Accept"), "text/event-stream"):
		return
	case code == session.TooMany:
		retry = fullRetry
	case code != session.Unavailable && code != session.RateLimited:
		return
	}
	SetHeaders(w.Header())
	// Some clients forget their id at an event that has none. A header holds no line break.
	lines := appendID(appendRetry(nil, retry), r.Header.Get(lastEventID))
	_, _ = w.Write(single.plain.appendData(lines, errorEvent(code, refusal.Error()).End())) // fails only if the client has gone
}
