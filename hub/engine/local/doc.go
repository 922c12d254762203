// Package local is the engine of a hub that stands alone.
//
// A message is delivered on its publisher's goroutine. A kept one is first numbered and stored in memory, under its
// channel's lock, so both happen in one order. history.go says how a cursor is judged. Package statedir adds revocations that last.
//
// # Locks
//
//	channelLock → history.mu
//	history.reloading → history.mu
//	channelLock → Receiver.Deliver, for that kept channel
//	presence.mu → Receiver.PresenceChanged
//	presence.mu → webhook.mu
//
// No two channelLocks are held together, and channelLocks.mu is held alone.
// Deliver for any other channel, Revoked, Recheck, Answer and Announce are called with no lock held.
// No other method of the Receiver is called. A panic in the Receiver leaves no lock held.
package local
