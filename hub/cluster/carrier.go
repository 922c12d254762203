package cluster

import (
	"slices"
	"strings"
	"sync"

	"github.com/tidwall/btree"

	"github.com/sluice/sluice/hub"
	"github.com/sluice/sluice/hub/glob"
)

const (
	ownLanes  = 4 // for patterns as sessions wrote them
	wideLanes = 2 // for their literal beginning and a star
)

// carriers are the patterns that the node subscribes to for its sessions' patterns.
//
// Redis sends a copy of a message for each pattern that matches, so one client with many that overlap could
// push the node past Redis's output-buffer limit. Each carrier therefore takes a lane, in which no other can
// match the same channel. A pattern is its own carrier if a lane is free. If not it rides on a wider one, or in
// the end on the widest that the namespace allows, which needs no lane, and is matched here.
type carriers struct {
	mu     sync.Mutex
	riders map[string]*rider   // by the sessions' pattern
	byText map[string]*carrier // by their own
	lanes  [ownLanes + wideLanes]lane
}

type rider struct {
	carrier *carrier
	holders int
}

type carrier struct {
	text   string
	lane   *lane // nil for the widest
	riders glob.Index[string]
}

// A lane holds literal beginnings of which none begins another, so only a neighbour in order can be in the way.
type lane struct{ btree.Set[string] }

func (l *lane) isFree(beginning string) bool {
	free := true
	l.Ascend(beginning, func(next string) bool { free = !strings.HasPrefix(next, beginning); return false })
	l.Descend(beginning, func(before string) bool { free = free && !strings.HasPrefix(beginning, before); return false })
	return free
}

// board returns what to subscribe to for a name. Each call is matched by one of alight.
func (c *carriers) board(name hub.Name, names *namespace) hub.Name {
	if !name.Pattern {
		return name
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	r := c.riders[name.Text]
	if r == nil {
		r = &rider{carrier: c.choose(name.Text, names)}
		r.carrier.riders.Put(name.Text, name.Text)
		c.riders[name.Text] = r
	}
	r.holders++
	return hub.Name{Text: r.carrier.text, Pattern: true}
}

func (c *carriers) choose(pattern string, names *namespace) *carrier {
	if own := c.find(pattern, c.lanes[:ownLanes]); own != nil {
		return own
	}
	if wide := glob.Escape(glob.Prefix(pattern)) + "*"; names.Check(hub.Name{Text: wide, Pattern: true}) == nil {
		if wider := c.find(wide, c.lanes[ownLanes:]); wider != nil {
			return wider
		}
	}
	widest := "*"
	if i := slices.IndexFunc(names.allowed, func(allowed string) bool { return glob.Covers(allowed, pattern) }); i >= 0 {
		widest = names.allowed[i]
	}
	if c.byText[widest] == nil {
		c.byText[widest] = &carrier{text: widest}
	}
	return c.byText[widest]
}

// find returns the carrier with that text, or a new one in one of the lanes, or nil if none is free.
func (c *carriers) find(text string, lanes []lane) *carrier {
	beginning := glob.Prefix(text)
	for i := 0; i < len(lanes) && c.byText[text] == nil; i++ {
		if lanes[i].isFree(beginning) {
			lanes[i].Insert(beginning)
			c.byText[text] = &carrier{text: text, lane: &lanes[i]}
		}
	}
	return c.byText[text]
}

// alight returns what board did.
func (c *carriers) alight(name hub.Name) hub.Name {
	if !name.Pattern {
		return name
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	r := c.riders[name.Text]
	if r.holders--; r.holders == 0 {
		delete(c.riders, name.Text)
		r.carrier.riders.Delete(name.Text)
	}
	if r.carrier.riders.Len() == 0 {
		if delete(c.byText, r.carrier.text); r.carrier.lane != nil {
			r.carrier.lane.Delete(glob.Prefix(r.carrier.text))
		}
	}
	return hub.Name{Text: r.carrier.text, Pattern: true}
}

// matching appends the patterns on a carrier that match a channel.
func (c *carriers) matching(dst []string, carrier, channel string) []string {
	c.mu.Lock()
	found := c.byText[carrier]
	c.mu.Unlock()
	if found == nil {
		return dst
	}
	return found.riders.AppendMatches(dst, channel)
}

// servedBy returns the sessions' names that depend on a subscription.
func (c *carriers) servedBy(name hub.Name) (names []hub.Name) {
	if !name.Pattern {
		return []hub.Name{name}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if found := c.byText[name.Text]; found != nil {
		for pattern := range found.riders.All() {
			names = append(names, hub.Name{Text: pattern, Pattern: true})
		}
	}
	return names
}
