package hub

import (
	"slices"
	"time"

	"github.com/sluice/sluice/hub/engine"
	"github.com/sluice/sluice/hub/queue"
)

// throttledOverhead is what the budget counts for remembering one channel.
const throttledOverhead = 192

// A throttle lets one value of each channel through in an interval. All of a topic's viewers who have the same
// interval share one, so a viewer has no state for each channel. It is guarded by the topic's lock.
//
// Viewers are numbered as they join. A newcomer gets its first value of a channel at once, whatever the others wait for,
// so each channel remembers by those numbers who has had what.
type throttle struct {
	topic    *topic
	group    *queue.Group
	interval time.Duration
	format   *Format

	viewers []viewer
	joins   uint64

	channels map[string]*throttledChannel
	running  []*throttledChannel // the same, by the end of their intervals
	timer    *time.Timer
	memory   *queue.Holding

	due []dueValue // scratch
}

type viewer struct {
	member
	number uint64
}

// A viewerRange is the viewers whose numbers are above after, up to through, apart from the sender that is to be skipped.
type viewerRange struct {
	after, through uint64
	skip           string
}

func (a viewerRange) empty() bool { return a.after >= a.through }

// A throttledChannel is one whose interval is running.
type throttledChannel struct {
	dueValue        // its newest value, and the viewers who have not had it
	seen     uint64 // the viewers up to this number were there for its last message
	eligible uint64 // and those up to this one have had nothing in this interval, so may have a value at its end
	until    time.Time
}

// A dueValue is a value and the viewers who are to get it.
type dueValue struct {
	channel string
	value   queue.Delivery
	seq     uint64
	viewerRange
}

func (t *topic) throttleFor(s *Subscriber, interval time.Duration) *throttle {
	format := s.format.Load()
	for _, th := range t.throttles {
		if th.interval == interval && th.format == format {
			return th
		}
	}
	th := &throttle{topic: t, group: s.hub.queues, interval: interval, format: format}
	th.clear()
	t.throttles = append(t.throttles, th)
	return th
}

func (th *throttle) add(m member) {
	th.joins++
	m.subscription.place = int32(len(th.viewers))
	th.viewers = append(th.viewers, viewer{m, th.joins})
}

// remove takes a viewer out. With flush, it first gets the values that it lacks.
func (th *throttle) remove(place int, flush bool) member {
	removed, last := th.viewers[place], len(th.viewers)-1
	if flush {
		th.flush(th.viewers[place : place+1])
	}
	th.viewers[last].subscription.place = int32(place)
	if th.viewers = swapRemove(th.viewers, place); last == 0 {
		th.clear()
		th.topic.throttles = slices.DeleteFunc(th.topic.throttles, func(other *throttle) bool { return other == th })
	}
	return removed.member
}

// count returns the number of viewers that a message with that Skip reaches.
func (th *throttle) count(skip string) int {
	count := len(th.viewers)
	for i := 0; skip != "" && i < len(th.viewers); i++ {
		if th.viewers[i].subscriber.leftOutBy(skip) {
			count--
		}
	}
	return count
}

// deliver takes a run of messages, and returns the queues that are congested, appended to the others.
func (th *throttle) deliver(run queue.Run, skip string, congested []*queue.Queue) []*queue.Queue {
	grown := 0
	for i, length := 0, run.Len(); i < length; i++ {
		channel := run.Key(i)
		if i+1 < length && run.Key(i+1) == channel {
			continue
		}
		c := th.channels[channel]
		if c == nil {
			c = &throttledChannel{dueValue: dueValue{channel: channel}, eligible: th.joins}
			th.channels[channel], grown = c, grown+throttledOverhead+len(channel)
			th.begin(c)
		}
		value := run.One(i).Detached()
		th.addDue(dueValue{channel, value, run.Seq(i), viewerRange{c.seen, th.joins, skip}})
		if c.seen > 0 {
			grown += value.Size - c.value.Size
			c.value, c.seq, c.viewerRange = value, run.Seq(i), viewerRange{0, c.seen, skip}
		}
		c.seen = th.joins
	}
	if grown != 0 {
		th.memory.Add(grown)
	}
	return th.send(th.viewers, congested)
}

func (th *throttle) begin(c *throttledChannel) {
	c.until = time.Now().Add(th.interval)
	if th.running = append(th.running, c); len(th.running) > 1 {
		return
	}
	if th.timer == nil {
		th.timer = time.AfterFunc(th.interval, th.endIntervals)
	} else {
		th.timer.Reset(th.interval)
	}
}

// endIntervals sends on what came for the channels whose intervals are over.
func (th *throttle) endIntervals() {
	th.topic.mu.Lock()
	defer th.topic.mu.Unlock()
	now, freed := time.Now(), 0
	for len(th.running) > 0 && !th.running[0].until.After(now) {
		c := th.running[0]
		th.running[0], th.running = nil, th.running[1:]
		if c.empty() {
			delete(th.channels, c.channel)
			freed += throttledOverhead + len(c.channel)
			continue
		}
		th.addDue(dueValue{c.channel, c.value, c.seq, viewerRange{c.after, min(c.through, c.eligible), c.skip}})
		if c.after, c.eligible = max(c.after, c.eligible), c.seen; c.empty() {
			freed, c.value = freed+c.value.Size, queue.Delivery{}
		}
		th.begin(c)
	}
	th.memory.Add(-freed)
	if th.send(th.viewers, nil); len(th.running) > 0 {
		// Channels whose intervals end a moment apart share one wake-up and one write.
		th.timer.Reset(max(time.Until(th.running[0].until), th.interval/16))
	} else {
		th.clear() // a map never shrinks
	}
}

// flush sends some viewers all the values that they lack.
func (th *throttle) flush(viewers []viewer) {
	for _, c := range th.running {
		th.addDue(c.dueValue)
	}
	th.send(viewers, nil)
}

func (th *throttle) clear() {
	if th.memory.End(); th.timer != nil {
		th.timer.Stop()
	}
	th.channels, th.running, th.due, th.memory = map[string]*throttledChannel{}, nil, nil, th.group.NewHolding(th)
}

func (th *throttle) addDue(v dueValue) {
	if !v.empty() {
		th.due = append(th.due, v)
	}
}

// send empties due. Consecutive values for one audience go together.
func (th *throttle) send(viewers []viewer, congested []*queue.Queue) []*queue.Queue {
	for due := th.due; len(due) > 0; {
		var runs packedRuns
		to := due[0].viewerRange
		for ; len(due) > 0 && due[0].viewerRange == to; due = due[1:] {
			if v := &due[0]; v.value.Payload != nil {
				runs.addLarge(v.channel, v.seq, &v.value)
			} else {
				runs.add(th.format, v.channel, v.seq, v.value.Head.Bytes(), v.value.Compression, th.group.Step())
			}
		}
		runs.seal()
		for i := range viewers {
			if v := &viewers[i]; v.number > to.after && v.number <= to.through && v.deliver(runs, to.skip) == queue.Congested {
				congested = append(congested, &v.subscriber.Queue)
			}
		}
	}
	clear(th.due)
	th.due = th.due[:0]
	return congested
}

func (v *viewer) deliver(runs packedRuns, skip string) (outcome queue.Outcome) {
	defer v.subscriber.Recover()
	for _, run := range runs {
		if v.subscriber.leftOutBy(skip) {
			v.latest.Skip(run)
		} else {
			outcome = v.latest.Deliver(run)
		}
	}
	return outcome
}

// Account implements queue.Holder. Publishers decide what a throttle holds, so no viewer is charged. All throttles
// share one account, or many small ones could push a user out. The name is not UTF-8, so it is no user's.
func (*throttle) Account() queue.Account { return queue.Account{Name: "\xfethrottles"} }

// Dropped implements queue.Holder. Each viewer gets a gap and a new snapshot.
func (th *throttle) Dropped(queue.Limit, int) {
	th.topic.mu.Lock()
	th.clear()
	viewers := slices.Clone(th.viewers)
	th.topic.mu.Unlock()
	for _, v := range viewers {
		v.reopen(th.topic.name)
	}
}

func (v *viewer) reopen(name engine.Name) {
	defer v.subscriber.Recover()
	snapshot := v.latest.NewSnapshot()
	snapshot.Restart(v.subscriber.client().Missed(name))
	snapshot.Start(false)
}
