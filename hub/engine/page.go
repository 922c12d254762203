package engine

import (
	"cmp"

	"github.com/sluice/sluice/hub/glob"
)

// A Place is where a page of Last begins. With a zero Bookmark, it is before that channel.
type Place struct {
	Channel string
	Bookmark
}

// A Bookmark is a place inside a channel.
type Bookmark struct {
	Seq  uint64 // of the last message that has been given
	Back int    // if positive, none has: the first is so many back, counting from Seq
}

// Midway reports whether some of the channel's messages have been given.
func (b Bookmark) Midway() bool { return b.Seq != 0 && b.Back == 0 }

// Values are one page of kept messages.
type Values struct {
	Messages []Message // may be empty on any page
	Next     string    // the name to go on from, or "" at the end
	Scanned  int       // bytes in the names that were looked at, matching or not
	Steps    int       // the steps that matching them took; see glob.Index.Search
	Doubtful bool      // a message may have been published and not stored, so a value may be stale or missing

	Within Bookmark // where in Next to go on
	Broken bool     // messages after a Bookmark are no longer kept
}

// maxPageSteps is about two milliseconds of matching.
const maxPageSteps = 200_000

// Filter returns a function that is given the page's channels in order, and reports which match.
// A client can choose a pattern that is slow to match, and the page then ends early.
func (v *Values) Filter(pattern string) (matches func(channel string) bool) {
	var index glob.Index[struct{}]
	index.Put(pattern, struct{}{})
	return func(channel string) bool {
		if v.Steps >= maxPageSteps {
			v.Next = min(cmp.Or(v.Next, channel), channel)
			return false
		}
		found, steps := index.Search(nil, channel)
		v.Steps += steps
		return len(found) > 0
	}
}

const (
	// PageBytes is the size of the payloads at which a page ends.
	PageBytes = 256 << 10
	// MessageOverhead is what Last counts for a message beside its payload.
	MessageOverhead = 160
)
