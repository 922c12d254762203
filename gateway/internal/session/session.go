package session

import (
	"crypto/rand"
	"encoding/base64"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/auth"
	"github.com/sluice/sluice/hub"
	"github.com/sluice/sluice/hub/queue"
)

// unauthenticatedBytes is the most input, and the largest backlog, of a client that has no grant yet.
const unauthenticatedBytes = 64 << 10

// A Session is one connected client. Its commands come from one goroutine at a time.
type Session struct {
	subscriber hub.Subscriber
	registry   *Registry
	protocol   Protocol
	address    string
	openedAt   time.Duration
	place      int32         // in the registry's sessions, or -1 once it has gone; guarded with them
	generation atomic.Uint32 // rises whenever what the session may do may have changed

	// Owned by the goroutine that gives commands.
	commands bucket
	work     *workspace // borrowed while there are any
	owed     uint16     // microseconds of work that its account has yet to be charged
	hasSent  bool       // a message or a presence state

	why         atomic.Int32 // one more than the index in reasons, once it is closing
	identity    atomic.Pointer[auth.Identity]
	anonymousAt atomic.Int64 // since when it has had no token

	// mu guards the subscriber's subscriptions and entries, and changes of the identity and the generation.
	mu   sync.Mutex
	user *user // nil until something is counted against it

	liveness liveness // owned by the sweep
}

// Init readies a zero Session, so that its Queue exists. Open must follow.
func (r *Registry) Init(s *Session, protocol Protocol, format *hub.Format, conn Conn, address string) {
	var id [9]byte
	rand.Read(id[:])
	r.Hub.Init(&s.subscriber, base64.RawURLEncoding.EncodeToString(id[:]), format, conn, s)
	s.registry, s.protocol, s.address = r, protocol, address
	s.openedAt = r.now()
	s.liveness.pingedAt = s.openedAt
	s.anonymousAt.Store(int64(s.openedAt))
	s.identity.Store(r.anonymous())
}

// Open lists the session, once its Conn works. If the node cannot take it, it is closed at once.
func (s *Session) Open() {
	r := s.registry
	r.mu.Lock()
	s.place = int32(len(r.sessions))
	r.sessions = append(r.sessions, listing{Session: s})
	r.mu.Unlock()
	if s.Identity() != r.anonymous() { // a reload since Init did not find it listed
		s.regrant()
	}
	if open, limit := int(r.open.Add(1)), r.limits.Load().MaxConnections; limit > 0 && open > limit {
		s.Close(NodeFull)
	} else if r.draining.Load() {
		s.Close(Draining)
	}
}

// Readable runs the commands that have arrived. Once the session is closing,
// it queues the last frame and returns false, after which it is not called again.
func (s *Session) Readable() (open bool) {
	if s.Reason() == InternalError {
		s.work = nil // it may be in any state
	} else {
		s.protocol.ReadCommands()
		s.Waiting()
	}
	why := s.Reason()
	if why == nil {
		return true
	}
	s.leave()
	if pings, _ := s.Queue().UnansweredPings(); pings > 0 && why.awaitsReader {
		s.conn().AwaitReader()
	}
	if frame, send := s.protocol.LastFrame(why); why.Code == 0 || !send || !s.Queue().Finish(frame) {
		s.conn().Abort()
	}
	return false
}

// leave gives up the session's subscriptions, presence and place among its user's connections.
func (s *Session) leave() {
	s.closeAccount()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.moveTo(nil)
	s.subscriber.Leave()
}

// Closed says that the connection is gone.
func (s *Session) Closed() {
	defer s.unlist()
	s.leave() // a panic may have kept Readable from it
	if r := s.registry; s.Identity().Anonymous {
		r.EndVisit(s.address, r.now()-s.openedAt)
	}
}

func (s *Session) unlist() {
	r := s.registry
	r.mu.Lock()
	defer r.mu.Unlock()
	last := len(r.sessions) - 1
	r.sessions[last].place = s.place
	r.sessions[s.place] = r.sessions[last]
	r.sessions[last], s.place = listing{}, -1
	r.sessions = r.sessions[:last]
}

// ID returns the session's random id.
func (s *Session) ID() string { return s.subscriber.ID() }

// Queue returns where the session's output waits.
func (s *Session) Queue() *queue.Queue { return &s.subscriber.Queue }

func (s *Session) conn() Conn { return s.Queue().Writer().(Conn) }

// Format returns how messages are written.
func (s *Session) Format() *hub.Format { return s.subscriber.Format() }

// SetFormat changes how later messages are written.
func (s *Session) SetFormat(format *hub.Format) { s.subscriber.SetFormat(format) }

// Identity returns who the client is now.
func (s *Session) Identity() *auth.Identity { return s.identity.Load() }

// Subscriptions returns the number of channels plus patterns.
func (s *Session) Subscriptions() int { return s.subscriber.Count() }

// MaxInput returns the size of the largest frame or request that the client may send now.
func (s *Session) MaxInput() int { return s.registry.maxInput(s.Identity(), 1) }

// maxInput returns the size of that many largest messages, or less for an identity that may do nothing.
func (r *Registry) maxInput(identity *auth.Identity, messages int) int {
	limit := int(r.Hub.Limits().MaxPayload)
	if !identity.HasGrants() && (identity.User == "" || !r.limits.Load().AsksBackend) {
		return min(limit, unauthenticatedBytes)
	}
	return messages * limit
}
