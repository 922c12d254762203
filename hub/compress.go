package hub

import (
	"github.com/sluice/sluice/hub/engine"
	"github.com/sluice/sluice/hub/queue"
)

// compressionRules are the rules up to the last that has Compress.
type compressionRules []engine.Rule

func (h *Hub) setCompression(rules []engine.Rule) {
	for len(rules) > 0 && !rules[len(rules)-1].Compress {
		rules = rules[:len(rules)-1]
	}
	h.compression.Store(new(compressionRules(rules)))
}

// Compresses reports whether any rule has Compress.
func (h *Hub) Compresses() bool { return len(*h.compression.Load()) > 0 }

func (rules compressionRules) cover(channel string) bool {
	i := engine.FirstMatch(rules, channel)
	return i >= 0 && rules[i].Compress
}

// alike narrows runLength's argument joins, so that the channels of a run are all compressed, or none is.
func (rules compressionRules) alike(first string, joins func(channel string) bool) func(string) bool {
	return func(channel string) bool {
		return (len(rules) == 0 || rules.cover(channel) == rules.cover(first)) && joins(channel)
	}
}

// compressionOf looks at every channel, since the rules may have changed since the run was chosen.
func (h *Hub) compressionOf(format *Format, run []engine.Message) queue.Compression {
	if format.Compress == nil {
		return queue.Uncompressed
	}
	rules := *h.compression.Load()
	for i := range run {
		if (i == 0 || run[i].Channel != run[i-1].Channel) && !rules.cover(run[i].Channel) {
			return queue.Uncompressed
		}
	}
	if len(run[0].Data) >= largePayload { // a smaller one costs less to compress than to write
		return queue.Alone
	}
	return queue.Gathered
}
