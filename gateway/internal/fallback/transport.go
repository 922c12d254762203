package fallback

import (
	"errors"
	"io"
	"net/http"
	"sync"

	"github.com/sluice/sluice/gateway/internal/session"
	"github.com/sluice/sluice/gateway/internal/sse"
	"github.com/sluice/sluice/hub/engine"
	"github.com/sluice/sluice/hub/queue"
)

// Topic is that of the questions that Answer takes.
const Topic = "post"

const (
	// A body of up to smallBody is passed on at once. The rest of a larger one is read only if a session wants it.
	smallBody = 2 << 10
	maxBody   = 128 << 10
)

// ErrUnknownHandle is the same for a handle that was guessed and for one whose session has ended.
var ErrUnknownHandle = errors.New("no session has this handle")

var errBusy = session.Refuse(session.RateLimited, "the session is behind with its commands: send this again")

// A Transport is one node's streams. Sessions must be set before any call but Answer.
type Transport struct {
	Sessions *session.Registry

	connections sync.Map // each *connection, by its sessionKey
	uploading   sync.Map // the *session.Request of each large body that is being passed on, by its uploadKey
}

// An uploadKey gives a session two large bodies at a time, since one piece may overtake another.
type uploadKey struct {
	session sessionKey
	odd     bool
}

// ReadStart reads as much of a POST's body as Post needs to begin with. An empty one asks for a stream.
func ReadStart(body io.Reader) ([]byte, error) { return readBody(nil, body, smallBody) }

// readBody appends to what has been read, up to one byte beyond the limit.
func readBody(start []byte, body io.Reader, limit int) ([]byte, error) {
	more, err := io.ReadAll(io.LimitReader(body, int64(limit+1-len(start))))
	if err != nil {
		return nil, session.Refuse(session.BadRequest, "the body was cut short: %v", err)
	}
	return append(start, more...), nil
}

// Open opens a session, whose stream the caller must Serve. A token that is not empty acts as a first auth command.
func (t *Transport) Open(w http.ResponseWriter, r *http.Request, token, address string) (*sse.Stream, error) {
	h := newHandle(t.Sessions.Hub.Nodes().Self())
	c := &connection{transport: t, secret: h.secret, heardAt: now()}
	if err := c.Init(t.Sessions, c, formats, w, r, address); err != nil {
		return nil, err
	}
	c.memory = t.Sessions.Hub.NewHolding(&c.Session)
	t.connections.Store(c.secret.sessionKey(), c)
	c.Queue().Send(c.Encoding().Text(field(h.String())))
	if c.Open(); token != "" {
		c.Do(func() { c.borrowCommands().Authenticate(nil, token) })
	}
	return &c.Stream, nil
}

// Post passes a body to its session, on whichever node, and returns once that has it. It is safe to repeat after any error.
// It reports whether the session pays for it, as it does for each piece once.
func (t *Transport) Post(caller *session.Request, start []byte, rest io.Reader) (paid bool, err error) {
	switch answer, err := t.forward(caller, start, rest); {
	case err != nil:
		return false, err
	case answer == taken, answer == repeated:
		return answer == taken, nil
	case answer == busy:
		return false, errBusy
	}
	return false, ErrUnknownHandle
}

func (t *Transport) forward(caller *session.Request, start []byte, rest io.Reader) (verdict, error) {
	h, p, err := parsePost(start)
	if err != nil {
		return unknown, err
	}
	if len(start) <= smallBody {
		return t.ask(h, p)
	}
	key := uploadKey{h.secret.sessionKey(), p.number%2 == 1}
	if earlier, another := t.uploading.LoadOrStore(key, caller); another {
		earlier.(*session.Request).Abort() // its client has given up on it, perhaps on a connection that has died
		return busy, nil
	}
	defer t.uploading.Delete(key)
	if answer, err := t.ask(h, piece{number: p.number, offer: true}); answer != wanted {
		return answer, err
	}
	body, err := readRest(caller, start, rest)
	if err != nil {
		return unknown, err
	}
	p.data = body[len(start)-len(p.data):]
	return t.ask(h, p)
}

// readRest reserves memory as the body arrives, so that one which stalls holds little of the budget.
func readRest(caller *session.Request, body []byte, rest io.Reader) (_ []byte, err error) {
	for limit := smallBody; len(body) > limit; limit *= 2 {
		if limit >= maxBody {
			return nil, session.Refuse(session.TooLarge, "a POST may be %v: cut a longer frame into several", queue.Size(maxBody))
		}
		if caller.Reserve(3*limit) != nil { // as read, as sealed, and as sent
			return nil, errBusy // to the client it is the same
		}
		if body, err = readBody(body, rest, 2*limit); err != nil {
			return nil, err
		}
	}
	return body, nil
}

func (t *Transport) ask(h handle, p piece) (verdict, error) {
	answer, err := t.Sessions.Hub.Nodes().Ask(h.node, engine.Question{Topic: Topic, Body: h.secret.seal(p)})
	if err != nil || len(answer) != 1 {
		return unknown, err
	}
	return verdict(answer[0]), nil
}

// Answer takes a piece that a node has passed on. It does not wait.
func (t *Transport) Answer(sealed []byte) []byte {
	answer := unknown
	if found, known := t.connections.Load(sessionKeyOf(sealed)); known {
		c := found.(*connection)
		if p, genuine := c.secret.open(sealed); genuine {
			answer = c.receive(p)
		}
	}
	return []byte{byte(answer)}
}
