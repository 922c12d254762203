package hub

import (
	"time"
)

// Work is charged as the time that it usually takes, and never measured: a measurement would include waits, and other clients' work.
const (
	readWork    = 50 * time.Microsecond // for each page
	itemWork    = time.Microsecond      // for each message or entry on it
	scannedWork = 10 * time.Nanosecond  // for each byte of the names that a pattern is tried on
	stepWork    = 10 * time.Nanosecond  // for each step of a search among the patterns, or among the changes to a roster
	copyWork    = 100 * time.Nanosecond // for each delivery, beside its bytes

	shortReplayWork = 10 * time.Microsecond // for each channel on a page of those

	// A session's first copies of a message, and a short search, are the price of any subscription.
	freeCopies = 4
	freeSteps  = 1000
	// Finding who caused more than that is work too, so it is done for one message in so many.
	auditEvery = 16
	// Likewise a sender's own copies are looked for once in about so much work for each copy.
	ownAuditEvery = 8 * time.Microsecond
)

// CopyWork returns the cost of sending so many bytes to one session.
func CopyWork(bytes int) time.Duration { return copyWork + time.Duration(bytes/4) }

// A Payer is charged for reading stored messages and presence lists.
type Payer interface {
	// BeginRead waits until the payer may have a page read. It is called under no lock, and fails if the payer goes meanwhile.
	BeginRead() (end func(), err error)
	// ChargeRead never waits.
	ChargeRead(work time.Duration)
}

// awaitAllowance is for a read that is made, and charged, elsewhere.
func awaitAllowance(payer Payer) error {
	end, err := payer.BeginRead()
	if err == nil {
		end()
	}
	return err
}

// Unmetered is a Payer, and the part of a Client, that is charged nothing.
type Unmetered struct{}

// BeginRead implements Payer.
func (Unmetered) BeginRead() (end func(), err error) { return func() {}, nil }

// ChargeRead implements Payer.
func (Unmetered) ChargeRead(time.Duration) {}

// ChargeDelivery implements Client.
func (Unmetered) ChargeDelivery(time.Duration) {}

// MatchPatterns calls each with the patterns that match a channel, and returns the cost of finding them.
func (h *Hub) MatchPatterns(channel string, each func(pattern string)) time.Duration {
	var few [8]*topic
	topics, steps := h.patterns.Search(few[:0], channel)
	for _, t := range topics {
		each(t.name.Text)
	}
	return time.Duration(steps) * stepWork
}

// work returns what encoding a change costs.
func (c PresenceChange) work() time.Duration {
	return time.Duration(len(c.Set)+len(c.Gone))*itemWork + time.Duration(c.size())
}

// work returns what reading a page has cost.
func (p *page) work() time.Duration {
	return readWork + time.Duration(p.Scanned)*scannedWork + time.Duration(p.Steps)*stepWork +
		time.Duration(len(p.Messages)+len(p.entries))*itemWork + time.Duration(p.size())
}
