package redis

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/sluice/sluice/hub/engine"
	"github.com/sluice/sluice/hub/glob"
)

// coverage is a connection's pattern subscriptions. They are covers: a few patterns that together bring
// all that the wanted ones match, and among whose messages the hub finds those.
//
// A message that comes by two covers is relayed once, so they can change at any time if the new come before the old go.
type coverage struct {
	request   func() *future // a shared call of updateCovers
	held      atomic.Pointer[coverSet]
	reviewDue atomic.Bool // the last update fell short
	retryDue  atomic.Bool // the refusals are old enough to forget

	// Owned by updateCovers.
	refused   map[string]bool
	uncovered []string // wanted since an earlier connection, and owed a gap once they are covered
}

// A coverSet is sorted and immutable.
type coverSet []string

func newCoverSet(covers []string) coverSet {
	slices.Sort(covers)
	return slices.Compact(covers)
}

func (s coverSet) has(cover string) bool {
	_, found := slices.BinarySearch(s, cover)
	return found
}

func (s coverSet) without(drop func(cover string) bool) coverSet {
	return slices.DeleteFunc(slices.Clone(s), drop)
}

// coverOf returns one that brings all of a pattern's messages, or "".
func (s coverSet) coverOf(pattern string) string {
	if i := slices.IndexFunc(s, func(cover string) bool { return glob.Covers(cover, pattern) }); i >= 0 {
		return s[i]
	}
	return ""
}

func (c *coverage) covers(pattern string) bool { return c.held.Load().coverOf(pattern) != "" }

// subscribePatterns returns once Redis sends the node all that they match. Each success is matched by one of unsubscribePatterns.
func (c *connection) subscribePatterns(patterns ...string) error {
	for _, pattern := range patterns {
		c.patterns.count(c.scopeOf(pattern), pattern, +1)
	}
	err := c.await(c.coverage.request())
	if !errors.Is(err, errDown) && !slices.ContainsFunc(patterns, func(pattern string) bool { return !c.coverage.covers(pattern) }) {
		return nil // any error was another pattern's
	}
	c.unsubscribePatterns(patterns...)
	if err == nil {
		err = errRefusedByACL
	}
	return err
}

// unsubscribePatterns leaves the covers to the next review, so that a pattern that comes and goes costs Redis nothing.
func (n *node) unsubscribePatterns(patterns ...string) {
	for _, pattern := range patterns {
		n.patterns.count(n.scopeOf(pattern), pattern, -1)
	}
	n.patternsLeft.Store(true)
}

// restoreCovers begins with those of the previous connection, which may be all that the ACL allows.
func (c *connection) restoreCovers(previous *connection) {
	if previous != nil {
		held, _ := c.addCovers(*previous.coverage.held.Load())
		c.coverage.held.Store(&held)
	}
	c.coverage.uncovered = c.patterns.all()
	c.coverage.retryDue.Store(true)
	_ = c.await(c.coverage.request()) // a refusal is retried, and a lost connection shows later
}

func (c *connection) reviewCovers() error {
	c.coverage.retryDue.Store(true)
	if left, owed := c.patternsLeft.Swap(false), c.coverage.reviewDue.Swap(false); left || owed {
		c.logError(c.await(c.coverage.request()))
	}
	return nil
}

// updateCovers is called only through coverage.request, so that no two overlap.
func (c *connection) updateCovers() error {
	v := &c.coverage
	retrying, before := v.retryDue.Swap(false), *v.held.Load()
	if retrying {
		clear(v.refused)
	}
	err := c.replaceCovers()
	if len(v.uncovered) > 0 && (retrying || !slices.Equal(before, *v.held.Load())) {
		c.reportCovered()
	}
	if err != nil || len(v.uncovered) > 0 {
		v.reviewDue.Store(true)
	}
	return err
}

// replaceCovers plans again after each refusal, and drops the old covers only once a whole plan has worked.
func (c *connection) replaceCovers() error {
	for held := *c.coverage.held.Load(); ; {
		plan := c.patterns.plan(held, c.coverage.refused)
		added, err := c.addCovers(plan.without(held.has))
		if err == nil {
			c.coverage.held.Store(&plan)
			return c.dropCovers(held.without(plan.has))
		}
		if failure := c.dropCovers(added); failure != nil {
			return failure
		}
		if !errors.Is(err, engine.ErrForbidden) {
			return err
		}
	}
}

// addCovers notes which the ACL refuses. Its error is such a refusal only if there is no other.
func (c *connection) addCovers(covers coverSet) (added coverSet, err error) {
	for i, failure := range c.changeCovers(covers, true) {
		switch refused := errors.Is(failure, engine.ErrForbidden); {
		case failure == nil:
			added = append(added, covers[i])
		case refused:
			if c.coverage.refused[covers[i]] = true; err == nil {
				err = failure
			}
		default:
			err = failure
		}
	}
	return added, err
}

func (c *connection) dropCovers(covers coverSet) error {
	return errors.Join(c.changeCovers(covers, false)...)
}

// reportCovered tells the subscribers of patterns that work again what they may have missed.
func (c *connection) reportCovered() {
	v := &c.coverage
	var still, covered []string
	for _, pattern := range v.uncovered {
		if v.covers(pattern) {
			covered = append(covered, pattern)
		} else if c.patterns.has(c.scopeOf(pattern), pattern) {
			still = append(still, pattern)
		}
	}
	if v.uncovered = still; len(still) > 0 {
		c.warnOnce(fmt.Errorf("PSUBSCRIBE to %q, or to a pattern that covers it", c.patternPrefix+still[0]))
	}
	c.afterDispatch(func() {
		if c.dispatcher.open { // or else the gap for every name is still to come
			for _, pattern := range covered {
				c.receiver.Gap(patternName(pattern))
			}
		}
	})
}

func (c *connection) changeCovers(covers coverSet, subscribe bool) []error {
	changes := make([]subscriptionChange, len(covers))
	for i, cover := range covers {
		changes[i] = subscriptionChange{name: c.inRedis(patternName(cover)), subscribe: subscribe}
	}
	return c.changeSubscriptions(changes)
}
