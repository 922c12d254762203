package redis

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/redis/rueidis"

	"github.com/sluice/sluice/hub/engine"
)

// subscriptions are the channels, as Redis names them, that the node wants to be subscribed to.
type subscriptions struct {
	mu        sync.Mutex
	refs      map[engine.Name]int
	conn      *connection             // the newest, which gets the changes
	requested map[engine.Name]*future // on that connection
	refused   []engine.Name           // by Redis, and perhaps still wanted
}

type subscriptionChange struct {
	name      engine.Name
	subscribe bool
	result    *future // nil for an UNSUBSCRIBE
}

// acquire returns the result of the one SUBSCRIBE that all users of the name share. Each call is matched by one of release.
func (s *subscriptions) acquire(name engine.Name) *future {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.refs[name]++; s.requested[name] == nil {
		s.request(name)
	}
	return s.requested[name]
}

// acquireAll is acquire for names that share a round trip. It leaves the results to later calls of that.
func (s *subscriptions) acquireAll(names []engine.Name) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var changes []subscriptionChange
	for _, name := range names {
		if s.refs[name]++; s.requested[name] == nil {
			changes = append(changes, s.newRequest(name))
		}
	}
	s.conn.subscriptionChanges.putAll(changes)
}

func (s *subscriptions) request(name engine.Name) {
	s.conn.subscriptionChanges.put(s.newRequest(name), 0)
}

func (s *subscriptions) newRequest(name engine.Name) subscriptionChange {
	s.requested[name] = newFuture()
	return subscriptionChange{name, true, s.requested[name]}
}

func (s *subscriptions) release(name engine.Name) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.refs[name]--; s.refs[name] == 0 {
		delete(s.refs, name)
		delete(s.requested, name)
		s.conn.subscriptionChanges.put(subscriptionChange{name: name}, 0)
	}
}

// resubscribe requests everything again on a new connection, and returns what to wait for.
func (s *subscriptions) resubscribe(c *connection) []*future {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.conn, s.requested, s.refused = c, make(map[engine.Name]*future, len(s.refs)), nil
	for name := range s.refs {
		s.request(name)
	}
	return slices.Collect(maps.Values(s.requested))
}

func (c *connection) sendSubscriptionChanges(changes []subscriptionChange) {
	for batch := range slices.Chunk(changes, pipelineLength) {
		for i, err := range c.changeSubscriptions(batch) {
			change := batch[i]
			if err != nil && change.subscribe {
				c.subscriptions.noteRefusal(change.name)
			}
			// Messages from an earlier subscription to the name may still await dispatch, with a hole after them.
			if change.result != nil {
				c.afterDispatch(func() { change.result.finish(err) })
			}
		}
	}
}

// changeSubscriptions gives each name a command of its own, since one that the ACL refuses fails the whole command.
func (c *connection) changeSubscriptions(changes []subscriptionChange) (errs []error) {
	commands := make([]rueidis.Completed, len(changes))
	for i, change := range changes {
		commands[i] = change.command(c.subscriber.B())
	}
	for _, reply := range c.subscriber.DoMulti(context.Background(), commands...) {
		errs = append(errs, c.translate(reply.Error()))
	}
	return errs
}

func (s subscriptionChange) command(b rueidis.Builder) rueidis.Completed {
	switch {
	case s.subscribe && s.name.Pattern:
		return b.Psubscribe().Pattern(s.name.Text).Build()
	case s.subscribe:
		return b.Subscribe().Channel(s.name.Text).Build()
	case s.name.Pattern:
		return b.Punsubscribe().Pattern(s.name.Text).Build()
	default:
		return b.Unsubscribe().Channel(s.name.Text).Build()
	}
}

func (s *subscriptions) noteRefusal(name engine.Name) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.refused = append(s.refused, name)
}

// requestRefused repeats the refused requests that are still wanted, as when an ACL has narrowed under live sessions.
func (s *subscriptions) requestRefused() map[engine.Name]*future {
	s.mu.Lock()
	defer s.mu.Unlock()
	results := map[engine.Name]*future{}
	for _, name := range s.refused {
		if s.refs[name] > 0 && results[name] == nil {
			s.request(name)
			results[name] = s.requested[name]
		}
	}
	s.refused = nil
	return results
}

// retryRefused reports a gap for each refused subscription that works again.
func (c *connection) retryRefused() error {
	for name, result := range c.subscriptions.requestRefused() {
		if err := c.await(result); err != nil {
			c.warnOnce(fmt.Errorf("subscribing to %q: %w", name.Text, err))
			continue
		}
		channel, watched := strings.CutPrefix(name.Text, c.own+presenceOf)
		if !watched {
			channel = strings.TrimPrefix(name.Text, c.prefix)
		}
		c.afterDispatch(func() { c.receiver.Gap(engine.Name{Text: channel}) })
	}
	return nil
}
