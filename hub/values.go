package hub

import (
	"bytes"

	"github.com/sluice/sluice/hub/queue"
)

// values are encoded messages of different channels, joined so that they cost each reader one step.
// A large one is alone. They implement queue.Run, and once sealed they are immutable.
type values struct {
	format *Format
	keys   []string
	seqs   []uint64
	ends   []int // of each in joined
	joined []byte
	all    queue.Delivery

	compression queue.Compression
}

// appendValue adds a message to the last of the runs, or to a new one if that would be more than so many bytes,
// or if only one of the two is compressed.
func appendValue(runs []*values, format *Format, key string, encoded []byte, compression queue.Compression, maxBytes int) []*values {
	if last := len(runs) - 1; last < 0 || runs[last].all.Head != nil || len(runs[last].joined)+len(encoded) > maxBytes ||
		(runs[last].compression == queue.Uncompressed) != (compression == queue.Uncompressed) {
		runs = append(runs, &values{format: format, compression: compression})
	}
	v := runs[len(runs)-1]
	if len(v.keys) > 0 {
		v.joined = append(v.joined, format.Separator()...)
	}
	v.joined = append(v.joined, encoded...)
	v.keys, v.ends = append(v.keys, key), append(v.ends, len(v.joined))
	return runs
}

func largeValue(key string, d *queue.Delivery) *values { return &values{keys: []string{key}, all: *d} }

// number gives the value that was added last its Seq.
func number(runs []*values, seq uint64) {
	last := runs[len(runs)-1]
	last.seqs = append(last.seqs, seq)
}

// seal returns the size of the runs.
func seal(runs []*values) (bytes int) {
	for _, v := range runs {
		if v.all.Head == nil {
			v.all = *v.wrap(v.joined)
		}
		bytes += v.all.Size
	}
	return bytes
}

func (v *values) wrap(encoded []byte) *queue.Delivery {
	return &queue.Delivery{Head: queue.NewChunk(encoded, v.format.Batch == nil), Size: len(encoded), Compression: v.compression}
}

// part copies, since a few values that wait for a slow reader must not keep the others in memory.
func (v *values) part(from, to int) *queue.Delivery {
	if to-from == len(v.keys) {
		return &v.all
	}
	start := 0
	if from > 0 {
		start = v.ends[from-1] + len(v.format.Separator())
	}
	return v.wrap(bytes.Clone(v.joined[start:v.ends[to-1]]))
}

func (v *values) Len() int                  { return len(v.keys) }
func (v *values) Key(i int) string          { return v.keys[i] }
func (v *values) All() *queue.Delivery      { return &v.all }
func (v *values) One(i int) *queue.Delivery { return v.part(i, i+1) }
func (v *values) Seq(i int) uint64          { return v.seqs[i] }

// Part implements queue.Stored.
func (v *values) Part(from, to int) *queue.Delivery { return v.part(from, to) }
