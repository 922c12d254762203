package cluster

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sluice/sluice/hub"
)

const (
	keeperLease = 5 * time.Second
	keeperBytes = 8 << 20
	// keeperRest follows each write, so that a channel that changes without pause is stored now and then, not every time.
	keeperRest = 2 * time.Millisecond
	// flushPatience is how long a snapshot waits for the keeper before it is put off.
	flushPatience = 2 * time.Second
)

var errKeeperSilent = fmt.Errorf("%w: the node that stores plain values does not answer", hub.ErrUnavailable)

// A keeper stores what plain PUBLISH sends to keep: 1 channels, on the one node that holds the lease.
// The other nodes use it only to ask that one to catch up.
type keeper struct {
	mailbox *mailbox[chore]
	serving *rules // those whose patterns are held, or nil; guarded by the link's upkeepMu

	// Owned by the goroutine that hands over.
	active *rules // serving, once its subscriptions work
	seen   uint64 // the highest Seq that a kept message before this point can have, on the keeper's channels

	askMu  sync.Mutex // held for the length of a request
	done   int        // the number of the last request
	result error      // and how it ended

	mu      sync.Mutex
	begun   int // requests, counted
	waiting *outcome
}

// A chore is a value to store, or a node to tell that those before it are stored.
type chore struct {
	channel string
	data    []byte
	ttl     time.Duration
	after   uint64 // a kept message with a higher Seq is newer than this value
	asker   string
}

// keep starts or stops listening for plain values, as the lease says. The caller holds upkeepMu.
func (l *link) keep(r *rules, leased bool) error {
	k := &l.keeper
	if !leased {
		r = nil
	}
	if r == k.serving {
		return nil
	}
	var present hub.Position
	if r != nil {
		// A refusal is tried again and logged with all the others.
		for _, pattern := range r.plain {
			_ = l.await(l.interests.hold(l.inRedis(hub.Name{Text: pattern, Pattern: true})))
		}
		var err error
		if present, _, err = l.read(positionScript, r); err != nil {
			l.releasePatterns(r)
			return err
		}
	}
	former := k.serving
	k.serving = r
	defer l.releasePatterns(former)
	return l.settleThen(func() { k.active, k.seen = r, max(k.seen, present.Seq) })
}

func (l *link) releasePatterns(r *rules) {
	if r != nil {
		for _, pattern := range r.plain {
			l.interests.release(l.inRedis(hub.Name{Text: pattern, Pattern: true}))
		}
	}
}

// observe looks at what came through a pattern. The keeper's own bring all
// the messages, plain or kept, of each channel that it stores for.
func (k *keeper) observe(pattern string, m *hub.Message) {
	k.seen = max(k.seen, m.Position.Seq)
	if k.active == nil || !slices.Contains(k.active.plain, pattern) {
		return
	}
	if m.Position.Epoch != 0 || (hub.Name{Text: m.Channel}).Check() != nil || k.active.firstPlainMatch(m.Channel) != pattern {
		return
	}
	if rule := k.active.keeping(m.Channel); rule != nil && rule.Keep == 1 {
		k.mailbox.put(chore{channel: m.Channel, data: m.Data, ttl: rule.TTL, after: k.seen}, arrivalOverhead+len(m.Channel)+len(m.Data))
	}
}

func (l *link) doChores(chores []chore) {
	newest := map[string]int{}
	for i := range chores {
		newest[chores[i].channel] = i
	}
	var args []string
	for i, size, count := 0, 0, 0; i < len(chores); i++ {
		if c := &chores[i]; c.asker == "" && newest[c.channel] == i {
			args = append(args, c.channel, microseconds(c.ttl), decimal(c.after), string(c.data))
			size, count = size+len(c.data), count+1
		}
		if count > 0 && (i == len(chores)-1 || count == pageLength || size >= pageBytes) {
			l.overlook(l.run(plainScript, l.storeArgs(l.rules.Load(), args...)...).Error())
			args, size, count = args[:0], 0, 0
		}
	}
	for _, c := range slices.DeleteFunc(chores, func(c chore) bool { return c.asker == "" }) {
		asker, request, _ := strings.Cut(c.asker, " ")
		l.overlook(l.tell(oneNode+asker, saysFlushed, request))
	}
	if _, asked := newest[""]; !asked || len(newest) > 1 {
		sleep(l.alive, keeperRest)
	}
}

// flushPlainValues returns once all that was published before the call has been stored. Without it, a value
// could be too early for a new subscriber's live messages and too late for its snapshot.
// The request reaches the keeper in line behind those values. Callers that wait together share one.
func (l *link) flushPlainValues() error {
	k := &l.keeper
	k.mu.Lock()
	tooEarly := k.begun
	k.mu.Unlock()

	k.askMu.Lock()
	defer k.askMu.Unlock()
	if k.done > tooEarly {
		return k.result
	}
	answer := newOutcome()
	k.mu.Lock()
	k.begun++
	k.done, k.waiting = k.begun, answer
	k.mu.Unlock()
	k.result = l.askKeeper(k.done, answer)
	return k.result
}

func (l *link) askKeeper(request int, answer *outcome) error {
	if asked, err := l.run(flushScript, saysFlush+" "+l.id+" "+decimal(request)).AsBool(); err != nil || !asked {
		return l.explain(err)
	}
	select {
	case <-answer.done:
		return nil
	case <-time.After(flushPatience):
		return errKeeperSilent
	case <-l.alive.Done():
		return errDown
	}
}

func (k *keeper) answered(request string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.waiting != nil && request == decimal(k.begun) {
		k.waiting.finish(nil)
		k.waiting = nil
	}
}
