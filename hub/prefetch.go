package hub

import (
	"slices"
	"time"

	"github.com/sluice/sluice/hub/engine"
	"github.com/sluice/sluice/hub/queue"
)

// Fewer replays than this are read one by one, as pages that a crowd of sessions can share.
const minShortReplays = 8

// An Intent is a subscription to a channel that is about to be made.
type Intent struct {
	Channel  string
	Since    *string
	Presence bool
}

// A Prefetch is what the engine has done for several subscriptions at once, so that none needs a round trip of its own.
// Each is still made by Prepare, Join and Confirm, and nothing reaches the subscriber before that.
// It belongs to one goroutine, and nil stands for an empty one.
type Prefetch struct {
	subscriber *Subscriber
	channels   []prefetched
	places     map[string]int // in channels
	position   engine.Position
	release    func() // undoes the engine's Request
	memory     *queue.Holding

	replayBytes int // held for the last read of replays
	readAt      time.Time
}

type prefetched struct {
	Intent
	topic *topic // nil if the engine has refused
	gaps  uint32 // the topic's, before the position was read
	used  bool

	asked  bool // for its replay
	span   engine.Span
	replay engine.ShortReplay
}

// Prefetches reports whether a Prefetch would save anything.
func (h *Hub) Prefetches() bool { return h.engine.Batches != nil }

// NewPrefetch is for subscriptions that the caller has permitted, in the order in which it will make them. End must follow.
func (s *Subscriber) NewPrefetch(intents []Intent) *Prefetch {
	p := &Prefetch{subscriber: s, channels: make([]prefetched, 0, len(intents)), places: make(map[string]int, len(intents)), memory: s.hub.NewHolding(s.Owner())}
	for _, intent := range intents {
		if !p.Has(intent.Channel) {
			p.places[intent.Channel], p.channels = len(p.channels), append(p.channels, prefetched{Intent: intent})
		}
	}
	return p
}

// Fetch subscribes to the channels, and reads their position.
func (p *Prefetch) Fetch() {
	h, bytes := p.subscriber.hub, 0
	var subscribed, watched []string
	for i := range p.channels {
		c := &p.channels[i]
		if subscribed, bytes = append(subscribed, c.Channel), bytes+2*subscriptionOverhead+len(c.Channel); c.Presence {
			watched = append(watched, c.Channel)
		}
	}
	if !p.memory.Reserve(bytes) {
		return
	}
	p.release = h.engine.Batches.Request(subscribed, watched)
	for i := range p.channels {
		if c, name := &p.channels[i], (engine.Name{Text: subscribed[i]}); h.engine.Bus.Subscribe(name) == nil {
			c.topic = h.hold(name)
			c.gaps = c.topic.gaps.Load()
		}
	}
	if i := slices.IndexFunc(subscribed, h.Keeps); i >= 0 {
		if position, err := h.engine.History.Position(subscribed[i]); err == nil { // or else Prepare meets the error
			p.position = position
		}
	}
}

// Has reports whether the channel is among the intents.
func (p *Prefetch) Has(channel string) bool { return p.find(channel) != nil }

func (p *Prefetch) find(channel string) *prefetched {
	if p != nil {
		if i, found := p.places[channel]; found {
			return &p.channels[i]
		}
	}
	return nil
}

// End gives everything up, and returns for how many channels it was in vain.
func (p *Prefetch) End() (unused int) {
	if p.memory.End(); p.release == nil {
		return 0
	}
	p.release()
	for i := range p.channels {
		if c := &p.channels[i]; c.topic != nil {
			if p.subscriber.hub.release(c.topic); !c.used {
				unused++
			}
		}
	}
	return unused
}

// positionOf returns the zero Position unless the one that was read holds for a topic that has had so many gaps.
func (p *Prefetch) positionOf(t *topic, gaps uint32) engine.Position {
	c := p.find(t.name.Text)
	if c == nil || c.topic != t {
		return engine.Position{}
	}
	if c.used = true; c.gaps != gaps || !p.subscriber.hub.Keeps(c.Channel) {
		return engine.Position{}
	}
	return p.position
}

// replayPage returns the whole of a replay as a page that needs no release, or an error, or else neither.
func (p *Prefetch) replayPage(span engine.Span) (*page, error) {
	c := p.find(span.Channel)
	if c == nil || c.topic == nil || c.gaps != c.topic.gaps.Load() {
		return nil, nil
	}
	if !c.asked {
		c.asked = true
		if err := p.readReplays(p.places[span.Channel]); err != nil {
			return nil, err
		}
	}
	if c.span != span || !c.replay.Known {
		return nil, nil
	}
	return &page{Values: engine.Values{Messages: c.replay.Messages}, readAt: p.readAt}, c.replay.Err
}

// readReplays reads those from one channel on, in place of the ones before, so that a page's worth is held at most.
func (p *Prefetch) readReplays(from int) error {
	var spans []engine.Span
	for i := from; i < len(p.channels); i++ {
		if span, valid := p.spanOf(&p.channels[i]); valid {
			spans = append(spans, span)
		}
	}
	if len(spans) < minShortReplays {
		return nil
	}
	payer := p.subscriber.client()
	end, err := payer.BeginRead()
	if err != nil {
		return err
	}
	defer end()
	for i := range p.channels {
		p.channels[i].replay = engine.ShortReplay{}
	}
	var read page
	for i, replay := range p.subscriber.hub.engine.Batches.ShortReplays(spans) {
		c := p.find(spans[i].Channel)
		c.asked, c.span, c.replay, read.Messages = true, spans[i], replay, append(read.Messages, replay.Messages...)
		payer.ChargeRead(shortReplayWork)
	}
	payer.ChargeRead(read.work())
	p.memory.Add(read.size() - p.replayBytes)
	p.replayBytes, p.readAt = read.size(), time.Now()
	return nil
}

// spanOf returns what a channel's replay would be if it joined now.
func (p *Prefetch) spanOf(c *prefetched) (span engine.Span, valid bool) {
	if c.Since == nil || c.topic == nil || !p.subscriber.hub.Keeps(c.Channel) {
		return span, false
	}
	c.topic.mu.Lock()
	defer c.topic.mu.Unlock()
	span = engine.Span{Channel: c.Channel, After: engine.ParseCursor(*c.Since, c.Channel), Through: c.topic.advance(p.position)}
	return span, mayReplay(span.After, span.Through)
}
