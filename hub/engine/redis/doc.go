// Package redis is the hub's engine on Redis: one server, a primary under Sentinel, or one primary of a Cluster.
//
// A node holds what outlasts an outage: the subscriptions, presence entries and revocations that the hub wants.
// Everything else belongs to a connection, which is never repaired. After any loss the node opens
// a new one, restores Redis from its own state, and reports a gap.
//
// A node delivers nothing straight from its publishers. It sends their messages to Redis, and relays what comes back,
// so all nodes see one order. A kept message is numbered, stored and published by one script. Patterns share a few
// wide subscriptions, the covers of coverage.go. What a backend sends with a plain PUBLISH is stored by the keepers of keeper.go.
//
// # Messages
//
// A channel is Redis's channel of the same name, after the prefix. A message with nothing to add travels as its bare
// payload. Any other has an envelope: the byte 0x1E, "sluice", the version 1, a header in JSON, a newline and the payload.
//
//	from        the sub of the publisher's token
//	anonymous   the publisher had no token
//	skip        the sender to leave out
//	deleted     the channel has forgotten what it kept
//	epoch, seq  on a kept channel, what the cursor is made of
//
// An envelope that cannot be read gives its channel's subscribers a gap.
//
// # Layout
//
// Sluice's own keys and channels begin with the prefix and "__sluice__:1:", where 1 is the layout's version.
// In a Cluster, "{cluster}:" follows. ID is that of a connection, so a node that reconnects has a new one.
// The scripts in lua/ say what each member and field holds.
//
//	stream:CHANNEL      stream      kept messages: data, from, via, skip, prev and perhaps deleted
//	late:CHANNEL        sorted set  plain messages that a later one has beaten to the stream
//	kept                hash        the epoch, seq, how far the keepers have got, and the nodes' rules and what they hold
//	kept:names          sorted set  the kept channels, by name
//	kept:ages           sorted set  by their last seq
//	kept:deadlines      sorted set  by their expiry
//	kept:sizes          hash        what each holds
//	kept:heard          hash        how many of each one's latest plain messages are stored
//	packing             stream      a tight copy of a small stream, which replaces it within the same script
//	nodes               sorted set  the connections' leases
//	lost                sorted set  the last few that ran out
//	keepers             string      the keepers' leases
//	keeper              string      the senior keeper
//	presence:CHANNEL    hash        presence entries
//	roster:ID           set         a connection's entries, by which others remove them
//	webhook             hash        the epoch of the counts, and who sends the events
//	webhook:events      stream      the events that wait
//	webhook:members     hash        each user's number of entries in each channel
//	webhook:away        sorted set  who has none, and since when
//	webhook:nodes       sorted set  the connections that have entries in those numbers
//	webhook:entries:ID  hash        those entries
//	revoked             hash        each user's cut-off, and their latest revoked sids
//
// Every key expires once no node renews it; docs/cluster.md says when. The channels are:
//
//	presence:CHANNEL  changes to presence
//	nodes             revocations, the keepers' marks, and other messages for every node
//	rechecks          rechecks, which each node answers when it has finished
//	node:ID           barriers, questions and their answers, for one connection or, by its own id, one node
//
// control.go has what is said on the last three. Nodes of the first release may run beside these, and share the keys.
// They pass a deletion on as a message whose data is null, and honour no cursor from before it.
//
// # Cursors
//
// A cursor is refused, and never passes over a hole, when:
//
//   - a message after it has been trimmed, has expired, or was evicted or deleted;
//   - a plain message came after it, or may have;
//   - Redis has restarted, failed over or been flushed since, even if it kept its data;
//   - some node has since had rules that do not keep the channel, or keep it for a shorter time.
//
// While no keeper listens, Redis's count of PUBLISH calls is the only sign of a plain message. That count has no channels,
// so Sentinel's greetings and other applications' messages pass for one too. A Redis that has none of these keys
// counts as a new deployment, whose snapshots are empty and bring no gap.
//
// # Locks
//
// No lock is held across a network call or a call to the Receiver. Work that must not overlap belongs to
// one of the connection's goroutines, and others reach it through a workQueue. The order is:
//
//	subscriptions.mu → workQueue.mu
//	presence.mu → workQueue.mu
//
// wantedPatterns.mu, revocations.mu, nodes.mu, staleNames.mu and watermarks.mu are each held alone.
package redis
