// Package hub routes messages and presence to subscribers' queues, as Redis's pub/sub does.
// It knows no socket, HTTP or token, and is handed its encoders.
//
// A write costs the kernel far more than anything that is done here for a message. So the aim is to write seldom,
// and to do as little as possible for each subscriber.
//
// # A publish
//
//  1. The engine gets a batch of messages. The local one numbers and stores those that are kept, and delivers them
//     on the publisher's goroutine. The Redis one sends them to Redis, and every node relays what comes back.
//  2. fanout.go finds the topics: the channel's own, and the patterns' from an index that is read without a lock.
//     The lock of the channel's shard, or of the pattern if that is the only audience, gives all subscribers one order.
//  3. encode.go encodes consecutive messages for the same subscribers, a run, once for each [Format].
//  4. Each queue takes a pointer to that chunk, and wakes its writer. A lone subscriber's messages are copied
//     into pooled blocks instead.
//
// # A subscribe
//
//  1. Prepare, in join.go, has the engine subscribe, and reads a kept channel's position. It may wait for Redis.
//  2. Join adds the subscription to its topic and reserves a slot in the queue, in one step. Live messages line up behind the slot.
//  3. Confirm fills the slot with the reply and any replay. So nothing precedes the reply, and nothing falls between
//     the replay and the live messages.
//
// prefetch.go does the engine's part for the subscribes of a frame together, so that they share their round trips.
//
// # Stored messages
//
// Whatever may be long is a queue.Source, which is read page by page as the socket takes it. Readers who want
// the same page share one read, in pages.go, and one encoding of it.
//
//   - A replay comes whole before the live messages.
//   - A snapshot runs beside them, and leaves out any channel that has had one.
//   - A history runs beside them too. The queue holds a channel's live messages until its page is written,
//     and cuts the page where they begin.
//
// A deletion is kept as its channel's only message. Snapshots and histories leave it out, and a replay brings it.
//
// # Presence
//
// A node has one roster for each watched channel. Changes gather in a backlog, and notifier.go sends them in rounds,
// encoded once for all who have the same view.
//
// # Who pays
//
// cost.go has the prices of the hub's work, which it reports to each [Client]. They are fixed, so tests can hold them.
// audit.go finds the subscribers whose patterns make others' messages costly.
//
// docs/architecture.md has the order of all locks.
package hub
