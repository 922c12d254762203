package hub

import "sync/atomic"

// slotDebt weighs each queued chunk, so that a flood of tiny ones shuts the gate before their slots add up.
const slotDebt = 128

// A gate holds publishers back while our own writers lag. It is shut by bytes that wait for
// a willing socket, and by nothing else, so that a slow reader cannot delay anyone.
type gate struct {
	lagging atomic.Int32  // queues that are too deep in debt
	turn    chan struct{} // lines up the waiting publishers, so that a flood cannot starve the rest
	opened  chan struct{}
}

// pass returns once no queue lags. The caller holds none of the locks that a writer needs.
func (g *gate) pass() {
	if g.lagging.Load() == 0 {
		return
	}
	g.turn <- struct{}{}
	select {
	case <-g.opened: // an opening that nobody waited for
	default:
	}
	if g.lagging.Load() > 0 {
		<-g.opened
	}
	<-g.turn
}

// Pace waits while the gateway's writers lag, as Publish does, for those who queue replies in a loop.
func (q *Queue) Pace() { q.hub.gate.pass() }

// updateLag keeps the gate's count true after any change to the queue.
func (q *Queue) updateLag() {
	lagging := q.debt >= q.hub.limits.Load().maxDebt && !q.stalled && !q.discarded && q.reserved == 0
	if lagging == q.lagging {
		return
	}
	q.lagging = lagging
	g := &q.hub.gate
	if lagging {
		g.lagging.Add(1)
		q.wake(hurried)
	} else if g.lagging.Add(-1) == 0 {
		select {
		case g.opened <- struct{}{}:
		default:
		}
	}
}
