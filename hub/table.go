package hub

import (
	"hash/maphash"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/sluice/sluice/hub/engine"
	"github.com/sluice/sluice/hub/glob"
)

const shardCount = 64

// A table lists topics by their text, under its lock. One has all patterns, and each shard has some of the channels.
type table interface {
	sync.Locker
	Get(string) (*topic, bool)
	Put(string, *topic)
	Delete(string)
}

type patternTable struct {
	sync.Mutex // publishers read the index without it
	glob.Index[*topic]
}

type shard struct {
	sync.Mutex
	channels map[string]*topic

	published, publishedBytes, delivered, runs atomic.Uint64

	_ [80]byte // keeps neighbouring shards off one cache line
}

func (s *shard) Get(channel string) (*topic, bool) {
	t, listed := s.channels[channel]
	return t, listed
}
func (s *shard) Put(channel string, t *topic) { s.channels[channel] = t }
func (s *shard) Delete(channel string)        { delete(s.channels, channel) }

func (h *Hub) shardOf(channel string) *shard {
	return &h.shards[maphash.String(h.seed, channel)%shardCount]
}

func (h *Hub) lockTable(name engine.Name) (locked table) {
	if locked = &h.patterns; !name.Pattern {
		locked = h.shardOf(name.Text)
	}
	locked.Lock()
	return locked
}

// hold returns the name's topic, which stays listed until release.
func (h *Hub) hold(name engine.Name) *topic {
	table := h.lockTable(name)
	defer table.Unlock()
	t, listed := table.Get(name.Text)
	if !listed {
		t = &topic{name: name}
		table.Put(name.Text, t)
	}
	t.holders++
	return t
}

// release undoes hold, and the engine's Subscribe that came before it.
func (h *Hub) release(t *topic) {
	defer h.engine.Bus.Unsubscribe(t.name)
	table := h.lockTable(t.name)
	defer table.Unlock()
	if t.holders--; t.holders == 0 {
		table.Delete(t.name.Text)
	}
}

// find returns the name's topic, or nil.
func (h *Hub) find(name engine.Name) *topic {
	table := h.lockTable(name)
	defer table.Unlock()
	t, _ := table.Get(name.Text)
	return t
}

// lockMatching returns the topics that a channel's messages go to, its own first as in Redis, its shard, locked, and the
// steps that the search took. It uses the memory of reuse. The patterns, which may be slow to match, hold nobody up.
func (h *Hub) lockMatching(reuse []*topic, channel string) (topics []*topic, s *shard, steps int) {
	topics, steps = h.patterns.Search(reuse[:0], channel)
	s = h.shardOf(channel)
	s.Lock()
	if t := s.channels[channel]; t != nil {
		topics = slices.Insert(topics, 0, t)
	}
	return topics, s, steps
}

func (h *Hub) topics() (all []*topic) {
	for i := range h.shards {
		s := &h.shards[i]
		s.Lock()
		all = slices.AppendSeq(all, maps.Values(s.channels))
		s.Unlock()
	}
	for _, t := range h.patterns.All() {
		all = append(all, t)
	}
	return all
}
