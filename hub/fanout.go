package hub

import (
	"math/rand/v2"
	"strings"
	"sync"

	"github.com/sluice/sluice/hub/engine"
	"github.com/sluice/sluice/hub/glob"
	"github.com/sluice/sluice/hub/queue"
)

// One run in sampleEvery has a delivery timed.
const sampleEvery = 32

// A fanout is the reusable memory for queueing messages to their subscribers.
type fanout struct {
	encoder
	audit     audit
	relayed   bool // the messages come from a cluster
	topics    []*topic
	congested []*queue.Queue // of those that the last run went to
}

var fanouts = sync.Pool{New: func() any { return new(fanout) }}

func (h *Hub) newFanout() *fanout {
	f := fanouts.Get().(*fanout)
	f.hub = h
	return f
}

func (f *fanout) release() {
	f.load(engine.Name{}, nil)
	clear(f.topics[:cap(f.topics)])
	clear(f.congested[:cap(f.congested)])
	f.hub, f.relayed = nil, false
	fanouts.Put(f)
}

// deliverRun queues the first of the messages, and those that can go with it, for every matching topic.
// A message that matches several goes alone, since a session on two of them must get its copies before the next message.
func (f *fanout) deliverRun(messages []engine.Message) (length, receivers int) {
	s := f.lockMatching(messages[0].Channel)
	if len(f.topics) == 1 && f.topics[0].name.Pattern {
		// With no other audience to agree with, the pattern's own lock gives the order.
		// That lets a run span channels, as a batch of metrics does.
		s.Unlock()
		t := f.topics[0]
		joins := f.hub.compression.Load().alike(messages[0].Channel, func(channel string) bool { return f.goesOnlyTo(t, channel) })
		length = runLength(t.name, messages, f.hub.queues.Step(), joins)
		return length, f.deliverTo(t, messages[:length], s)
	}
	defer s.Unlock()
	if length = 1; len(f.topics) == 1 {
		length = runLength(f.topics[0].name, messages, f.hub.queues.Step(), func(string) bool { return false })
	}
	f.audit.noteOverlap(&messages[0], len(f.topics))
	for _, t := range f.topics {
		receivers += f.deliverTo(t, messages[:length], s)
	}
	return length, receivers
}

func (f *fanout) lockMatching(channel string) (s *shard) {
	var steps int
	f.topics, s, steps = f.hub.lockMatching(f.topics, channel)
	f.audit.noteSearch(channel, steps)
	return s
}

func (f *fanout) goesOnlyTo(t *topic, channel string) bool {
	if !strings.HasPrefix(channel, glob.Prefix(t.name.Text)) {
		return false
	}
	f.lockMatching(channel).Unlock()
	return len(f.topics) == 1 && f.topics[0] == t
}

// deliverTo queues a run for a topic's members, and returns how many took it.
func (f *fanout) deliverTo(t *topic, run []engine.Message, counters *shard) (receivers int) {
	f.load(t.name, run)
	t.mu.Lock()
	defer t.mu.Unlock()
	if last := run[len(run)-1].Position; last.Epoch != 0 {
		t.last = last
	}
	for next := 0; next < len(t.members); next++ {
		f.deliverFrom(t.members, &next, &receivers)
	}
	for _, th := range t.throttles {
		f.congested = th.deliver(f.in(th.format), run[0].Skip, f.congested)
		receivers += th.count(run[0].Skip)
	}
	if f.audit.copies != nil {
		for m := range t.all {
			f.audit.copies[m.subscriber]++
		}
	}
	if f.relayed {
		t.noteUnnumbered(run)
		f.audit.noteOwnCopies(t, run)
	}
	if receivers > 0 {
		counters.delivered.Add(uint64(receivers * len(run)))
		if counters.runs.Add(1)%sampleEvery == 1 && len(t.members) > 0 {
			t.members[rand.IntN(len(t.members))].subscriber.Sample()
		}
	}
	return receivers
}

// deliverFrom goes on to the end, unless a member's delivery panics, which ends that member's session.
func (f *fanout) deliverFrom(members []member, next, receivers *int) {
	defer func() {
		if value := recover(); value != nil {
			members[*next].subscriber.Owner().Panicked(value)
		}
	}()
	skip, alone := f.messages[0].Skip, len(members) == 1 && len(f.messages[0].Data) < largePayload
	for ; *next < len(members); *next++ {
		m := &members[*next]
		s, format, outcome := m.subscriber, m.subscriber.format.Load(), queue.Refused
		switch {
		case s.leftOutBy(skip):
			if m.latest != nil {
				m.latest.Skip(f.in(format))
			}
		case m.latest != nil:
			outcome = m.latest.Deliver(f.in(format))
		case alone && (format.Compress == nil || f.hub.compressionOf(format, f.messages) == queue.Uncompressed):
			outcome = s.DeliverCopy(f.borrow(format, f.messages))
		default:
			outcome = s.Deliver(f.in(format).All())
		}
		if outcome != queue.Refused {
			*receivers++
		}
		if outcome == queue.Congested {
			f.congested = append(f.congested, &s.Queue)
		}
	}
}

// endRun follows each run, under none of the hub's locks. It returns the queues where this run found our writers
// lagging, which are valid until the next.
func (f *fanout) endRun() (congested []*queue.Queue) {
	if f.audit.hasCharges() {
		f.audit.charge(f.hub)
	}
	f.hub.queues.Evict()
	congested, f.congested = f.congested, f.congested[:0]
	return congested
}
