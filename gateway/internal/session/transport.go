package session

import (
	"time"

	"github.com/sluice/sluice/hub/engine"
	"github.com/sluice/sluice/hub/queue"
)

// A transport is a Protocol and a Conn. It calls Registry.Init and Session.Open, drains Session.Queue, calls
// Readable whenever there is input or after Conn.Stop, and calls Closed in the end. All else is the session's.

// A Protocol parses a client's commands and encodes what it is sent. It decides nothing.
type Protocol interface {
	// Name is for operators.
	Name() string

	// ReadCommands gives the session each command that has arrived, until there is none or the session is Closing.
	// Before it waits for the end of one, it has Waiting called.
	ReadCommands()
	// Idle gives up the memory that only commands need, and returns the size of the unfinished input that is left.
	Idle() (heldBytes int)

	// Commands returns what is running the session's commands. It is called only from within one.
	Commands() Commands
	// FrameReplies returns replies as new, whole frames.
	FrameReplies(replies []byte) []byte

	// NoticeFrame returns a whole frame, on any goroutine, or nil. A client that cannot be told of a gap or an ended subscription is closed instead.
	NoticeFrame(Notice) []byte

	// LastFrame returns what ends the output, or false to end the connection with nothing more sent.
	LastFrame(*Reason) (frame []byte, send bool)
}

// Commands is the part of a Protocol that transports with the same commands share.
type Commands interface {
	// Asker yields the rest of the frame or the command that is being run.
	Asker
	// AppendResult appends the reply to a publish, which comes later than its command.
	AppendResult(replies, id []byte, result engine.Result) []byte
}

// A Notice is an event that answers no command and carries no message.
type Notice struct {
	Type      NoticeType
	Name      engine.Name // unless it concerns the whole session
	Code      Code        // why a subscription has ended
	Allowance Allowance
}

// A NoticeType is what a Notice says.
type NoticeType string

// The notices.
const (
	GapNotice          NoticeType = "gap"
	UnsubscribedNotice NoticeType = "unsubscribed"
	SyncedNotice       NoticeType = "synced"
	RecheckNotice      NoticeType = "recheck"
	LimitsNotice       NoticeType = "limits"
)

// A Conn is what a session's bytes travel on. None of its methods may block.
type Conn interface {
	queue.Writer

	// Stop makes reading fail, and has Readable called.
	Stop()
	// Abort is Stop with nothing more sent.
	Abort()
	// AwaitReader keeps the connection after its last frame, for a reader that is behind.
	AwaitReader()
	// Silence is for how long we have listened and heard nothing.
	Silence() time.Duration
}
