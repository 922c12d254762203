// Package why puts the answer of GET /api/why into plain words.
package why

import (
	"slices"
	"time"
)

// A Report is that answer.
type Report struct {
	Now          time.Time
	Nodes        int
	Unanswered   []string
	Lost         map[string]time.Time // nodes that are no longer asked
	CutOff       string               // why the node could not list the others
	More         bool                 // the user has further sessions
	Kept         bool                 // a rule keeps the channel
	Sessions     []session
	Endings      []ending // newest first
	SimilarUsers []string
}

type session struct {
	ID, Node, Transport, Address string
	ConnectedAt                  time.Time
	Subscriptions, QueuedBytes   int
	OverSoftSeconds              float64

	Verdict          string
	Through, Similar []subscription
	Cause            refusal
	Others           []refusal
	Granted          bool
}

type name struct{ Channel, Pattern string }

type subscription struct {
	name
	Latest   bool
	Interval int64
}

type refusal struct {
	name
	Time                   time.Time
	Code, Command, Message string
	Count                  int
	Withdrawn              bool
}

type ending struct {
	Time                                      time.Time
	Session, Node, Transport, Reason, Message string
	Refusal                                   *refusal
}

// An Outcome sums a Report up, and is the command's exit code.
type Outcome int

// The outcomes. 1 is left for errors.
const (
	Receiving     Outcome = 0
	NotConnected  Outcome = 2
	NotSubscribed Outcome = 3
	Refused       Outcome = 4
	Behind        Outcome = 5
	Unknown       Outcome = 6
)

// verdicts are those that a session can have, the nearest to receiving first.
var verdicts = []string{"receiving", "behind", "paused", "refused", "not_subscribed"}

// rank puts a later version's verdict last.
func (s session) rank() int {
	if i := slices.Index(verdicts, s.Verdict); i >= 0 {
		return i
	}
	return len(verdicts)
}

// refusedLogin is the reason of an ending that was no session.
const refusedLogin = "auth_refused"
