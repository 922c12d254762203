package hub

import (
	"cmp"
	"math"
	"time"

	"github.com/sluice/sluice/hub/engine"
	"github.com/sluice/sluice/hub/queue"
)

// A replay is the queue.Source of what a subscriber missed on one channel.
type replay struct {
	subscriber     *Subscriber
	name           engine.Name
	after, through engine.Position
	since          uint64      // when it began, by the pages' clock
	bytes          int         // about how many, once it is checked
	opening        *queue.Feed // the history that it stands in for, if any
}

func mayReplay(after, through engine.Position) bool {
	return after.Epoch != 0 && after.Epoch == through.Epoch && after.Seq <= through.Seq
}

// fetch returns a page that must be released, or an error.
func (r *replay) fetch(prefetch *Prefetch) (_ *page, release func(), _ error) {
	if p, err := prefetch.replayPage(engine.Span{Channel: r.name.Text, After: r.after, Through: r.through}); p != nil || err != nil {
		return p, func() {}, err
	}
	h := r.subscriber.hub
	p, err := h.pages.get(pageRequest{pageKey{kind: replayPage, name: r.name, after: r.after}, r.since, r.through.Seq, r.subscriber.client(), h.readReplay})
	return p, func() { h.pages.release(p) }, err
}

// read returns the subscriber's own copy of the next page, and moves on. The page must be released.
func (r *replay) read(prefetch *Prefetch) (messages []engine.Message, more bool, release func(), err error) {
	p, release, err := r.fetch(prefetch)
	if err != nil {
		return nil, false, nil, err
	}
	more, waited := p.more, time.Since(p.readAt)
	for _, m := range p.Messages {
		if m.Position.Seq > r.through.Seq {
			more = false
			break
		}
		if r.after, m.Age = m.Position, m.Age+waited; !r.subscriber.leftOutBy(m.Skip) {
			messages = append(messages, m)
		}
	}
	r.subscriber.client().ChargeRead(time.Duration(len(messages)) * copyWork)
	return messages, more, release, nil
}

func (h *Hub) readReplay(p *page) (err error) {
	p.Messages, p.more, err = h.engine.History.Since(p.key.name.Text, p.key.after, engine.Position{Epoch: p.key.after.Epoch, Seq: p.through})
	return err
}

// check reads all of a replay without keeping it, since the reply that comes first says whether it is whole.
// It returns how many messages there are, and the messages themselves if they are one page.
func (r *replay) check(prefetch *Prefetch) (count int, onlyPage []engine.Message, whole bool) {
	limits, ahead := r.subscriber.hub.queues.Limits(), *r
	maxBytes := int(cmp.Or(limits.Buffer.Hard, limits.MaxMemory, math.MaxInt32)) - r.subscriber.Backlog().Bytes
	for first := true; ; first = false {
		page, more, release, err := ahead.read(prefetch)
		if err != nil {
			return 0, nil, false
		}
		release()
		switch count, r.bytes = count+len(page), r.bytes+r.size(page); {
		case len(page) > 0 && r.bytes >= maxBytes:
			return 0, nil, false
		case !more && first:
			return count, page, true
		case !more:
			return count, nil, true
		}
	}
}

func (r *replay) NextPage(feed *queue.Feed) (done bool, _ error) {
	page, more, release, err := r.read(nil)
	if err != nil { // it was there a moment ago, and the live messages cannot wait for it
		feed.Send(r.subscriber.client().Missed(r.name))
		if r.opening != nil {
			r.opening.Start(false)
		}
		return true, nil
	}
	defer release()
	feed.InTurn(r.size(page), func() { r.encode(page, feed.Deliver) })
	if !more && r.opening != nil {
		r.opening.Cancel()
	}
	return !more, nil
}

func (r *replay) size(messages []engine.Message) (bytes int) {
	for i := range messages {
		bytes += estimateSize(&messages[i], r.name) + framingEstimate
	}
	return bytes
}

func (r *replay) encode(messages []engine.Message, write func(*queue.Delivery)) {
	h := r.subscriber.hub
	f := h.newFanout()
	defer f.release()
	r.subscriber.client().ChargeRead(3 * CopyWork(r.size(messages))) // its bytes are its own, and are copied twice more
	for len(messages) > 0 {
		length := runLength(r.name, messages, h.queues.Step(), anyChannel)
		f.load(r.name, messages[:length])
		write(f.in(r.subscriber.format.Load()).All())
		messages = messages[length:]
	}
}
