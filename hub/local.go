package hub

import (
	"hash/maphash"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// local is the Engine of a hub that stands alone.
type local struct {
	receiver  Receiver
	retention atomic.Pointer[Retention]
	kept      *store

	// A kept message is numbered and delivered under its channel's stripe, so
	// both happen in one order. Taking a stripe is also how a read settles.
	stripes [shardCount]sync.Mutex
	seed    maphash.Seed

	presenceMu sync.Mutex
	presence   map[string]map[string]Entry // by channel and ID

	closed   chan struct{}
	sweeping sync.WaitGroup
}

// Local starts the in-process Engine. It never fails.
func Local(receiver Receiver) (Engine, error) {
	l := &local{receiver: receiver, kept: newStore(), seed: maphash.MakeSeed(),
		presence: map[string]map[string]Entry{}, closed: make(chan struct{})}
	l.sweeping.Go(func() {
		for ticks := time.Tick(time.Second); ; {
			select {
			case <-ticks:
				l.kept.expire()
			case <-l.closed:
				return
			}
		}
	})
	return l, nil
}

func (l *local) Close() {
	close(l.closed)
	l.sweeping.Wait()
}

func (l *local) Retain(retention Retention) {
	l.kept.retain(retention)
	l.retention.Store(&retention)
}

func (l *local) Publish(messages []Message, results []Result) {
	retention := l.retention.Load()
	for len(messages) > 0 {
		// Messages that are not kept go on together, as do those of one kept channel.
		channel, length := messages[0].Channel, 1
		kept := retention.RuleFor(channel) >= 0
		for length < len(messages) && (messages[length].Channel == channel || !kept && retention.RuleFor(messages[length].Channel) < 0) {
			length++
		}
		if kept {
			stripe := l.stripe(channel)
			stripe.Lock()
			l.kept.add(messages[:length])
			l.receiver.Deliver(messages[:length], results[:length])
			stripe.Unlock()
		} else {
			l.receiver.Deliver(messages[:length], results[:length])
		}
		messages, results = messages[length:], results[length:]
	}
}

func (l *local) stripe(channel string) *sync.Mutex {
	return &l.stripes[maphash.String(l.seed, channel)%shardCount]
}

func (l *local) Position(channel string) (Position, error) {
	if l.retention.Load().RuleFor(channel) < 0 {
		return Position{}, nil
	}
	stripe := l.stripe(channel)
	stripe.Lock()
	defer stripe.Unlock()
	return l.kept.position(), nil
}

func (l *local) History(channel string, after, through Position, maxBytes int) ([]Message, bool, error) {
	missed, whole := l.kept.history(channel, after.Seq, through.Seq, maxBytes)
	return missed, whole, nil
}

func (l *local) Newest(name Name, from string) ([]Message, string, error) {
	page, next := l.kept.newest(name, from)
	for i := range page {
		stripe := l.stripe(page[i].Channel)
		stripe.Lock()
		stripe.Unlock() //nolint:staticcheck // waiting for the delivery under way is the point
	}
	return page, next, nil
}

func (l *local) Track(channel string, entry Entry) error {
	l.presenceMu.Lock()
	defer l.presenceMu.Unlock()
	if l.presence[channel] == nil {
		l.presence[channel] = map[string]Entry{}
	}
	l.presence[channel][entry.ID] = entry
	l.receiver.PresenceChanged(channel, entry.ID, &entry)
	return nil
}

func (l *local) Untrack(channel, id string) {
	l.presenceMu.Lock()
	defer l.presenceMu.Unlock()
	if delete(l.presence[channel], id); len(l.presence[channel]) == 0 {
		delete(l.presence, channel)
	}
	l.receiver.PresenceChanged(channel, id, nil)
}

func (l *local) Presence(channel string) ([]Entry, error) {
	l.presenceMu.Lock()
	defer l.presenceMu.Unlock()
	return slices.Collect(maps.Values(l.presence[channel])), nil
}

func (l *local) Revoke(revocation Revocation) error {
	l.receiver.Revoked(revocation)
	return nil
}

// In one process every name is allowed, and everything reaches the Receiver unasked.

func (*local) Check(Name) error     { return nil }
func (*local) Subscribe(Name) error { return nil }
func (*local) Unsubscribe(Name)     {}
func (*local) Watch(string) error   { return nil }
func (*local) Unwatch(string)       {}
func (*local) Ready() error         { return nil }
