package hub

import (
	"bytes"

	"github.com/sluice/sluice/hub/queue"
)

// A packedRun is encoded messages of different channels, joined so that they cost each reader one step.
// A large message has a run to itself. It implements queue.Stored, and once sealed it is immutable.
type packedRun struct {
	format *Format
	keys   []string // the channels
	seqs   []uint64
	ends   []int // of each message in joined
	joined []byte
	all    queue.Delivery

	compression queue.Compression
}

// packedRuns are consecutive runs in the making. seal must follow the last addition.
type packedRuns []*packedRun

// add copies a message into the last run. It begins a new one if that would exceed maxBytes, or if only one of the two is compressed.
func (runs *packedRuns) add(format *Format, key string, seq uint64, encoded []byte, compression queue.Compression, maxBytes int) {
	if len(*runs) == 0 || !(*runs)[len(*runs)-1].takes(len(encoded), compression, maxBytes) {
		*runs = append(*runs, &packedRun{format: format, compression: compression})
	}
	v := (*runs)[len(*runs)-1]
	if len(v.keys) > 0 {
		v.joined = append(v.joined, format.Separator()...)
	}
	v.joined = append(v.joined, encoded...)
	v.keys, v.seqs, v.ends = append(v.keys, key), append(v.seqs, seq), append(v.ends, len(v.joined))
}

func (v *packedRun) takes(bytes int, compression queue.Compression, maxBytes int) bool {
	return v.all.Head == nil && len(v.joined)+bytes <= maxBytes && (v.compression == queue.Uncompressed) == (compression == queue.Uncompressed)
}

// addLarge adds a message whose payload is shared, and so is not copied.
func (runs *packedRuns) addLarge(key string, seq uint64, d *queue.Delivery) {
	*runs = append(*runs, &packedRun{keys: []string{key}, seqs: []uint64{seq}, all: *d})
}

// seal makes the runs ready to send, and returns their size.
func (runs packedRuns) seal() (bytes int) {
	for _, v := range runs {
		if v.all.Head == nil {
			v.all = *v.wrap(v.joined)
		}
		bytes += v.all.Size
	}
	return bytes
}

func (v *packedRun) wrap(encoded []byte) *queue.Delivery {
	return &queue.Delivery{Head: queue.NewChunk(encoded, v.format.Batch == nil), Size: len(encoded), Compression: v.compression}
}

// Part copies, since a few values that wait for a slow reader must not keep the others in memory.
func (v *packedRun) Part(from, to int) *queue.Delivery {
	if to-from == len(v.keys) {
		return &v.all
	}
	start := 0
	if from > 0 {
		start = v.ends[from-1] + len(v.format.Separator())
	}
	return v.wrap(bytes.Clone(v.joined[start:v.ends[to-1]]))
}

func (v *packedRun) Len() int                  { return len(v.keys) }
func (v *packedRun) Key(i int) string          { return v.keys[i] }
func (v *packedRun) All() *queue.Delivery      { return &v.all }
func (v *packedRun) One(i int) *queue.Delivery { return v.Part(i, i+1) }
func (v *packedRun) Seq(i int) uint64          { return v.seqs[i] }
