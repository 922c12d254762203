// Package session is the one command layer: a session's life, its commands and their replies, and the permission
// and the limits for each, the same for every transport. It parses and encodes nothing.
//
// # A publish
//
// Each message is authorized and charged. Those of one read gather in a batch, which goes to the hub in one call.
//
// # A subscribe
//
//  1. The [Authorizer] is asked, under no lock. Its permit records the source, and the session's generation.
//  2. The hub prepares the subscription, which may wait for Redis.
//  3. Under the session's lock, the limits and the generation are checked, and the subscription joins its topic.
//     If the generation has moved, the Authorizer is asked again.
//  4. The hub confirms it, with the reply that the transport has encoded.
//
// A login, a renewal, a reload and a recheck raise the generation and ask again about the permits, so no access outlives its grant.
//
// # Accounts
//
// Each user has one account on a node, for all their sessions and requests. Clients without a token share one by address,
// or by /64 in IPv6. An account outlives its sessions, so connecting again gives room to restore subscriptions, and none to send more.
//
// Beside commands and published bytes, an account pays for the work that it causes. The prices are fixed, so tests can hold them.
// They are in work.go, compress.go, visit.go and the hub's cost.go.
//
//	work         input, replies, logins, permission checks, own copies  the session waits, or is refused
//	reads        histories, snapshots, replays and presence lists       the read waits
//	compression  pieces, among the readers who share them               they go uncompressed
//	deliveries   what its patterns and views cost others' messages      the session is closed
//	visits       an address's traffic that leads to no token            the request waits briefly
//
// A sender does not pay for other people's copies, so a large room costs it no more than a small one. Clients without a token
// count as other people to each other, since a crowd behind one address is a room like any other.
//
// # Time and panics
//
// A session has no timer for its heartbeat or its expiry: one sweep stands in for them all.
// A panic in work for one session closes that session alone, so such code releases its locks with defer.
//
// docs/architecture.md has the order of all locks.
package session
