// Package queue holds what each connection has yet to send, under the slow-socket rules and one memory budget.
// It knows no channel and no socket: anything that calls Unsent and Sent can drain a queue.
//
// A queue is a list of pointers to immutable chunks, which any number of queues share. A [Slot] keeps a place
// for what is not ready yet, and a [Feed] adds stored messages as the socket takes them.
//
// # Two kinds of lag
//
// Bytes that wait for a willing socket are the gateway's own lag. Past a bound, those who add to the queue wait until
// its writer has had a turn. This backpressure bounds memory, and drops no reader. A queue with an open slot may be
// waiting for the network, so it makes nobody wait and counts as a slow reader's. So does one that stays congested
// for longer than messages from Redis can wait, since they come in one stream for all sessions.
//
// Bytes that a socket has refused are the reader's lag, and make nobody wait. Only then does the queue pin its chunks
// against the budget, and come under the rules of slow.go. So a reader that keeps up pays nothing for them.
// Memory outside a queue is counted in a [Holding], and evict.go ranks queues and holdings by account.
//
// A proxy's buffers hide a reader's lag from the kernel. So a [Latest] puts numbered pings among its values, and
// marks.go keeps no more values on their way than the answers show that the link carries.
//
// # Compression
//
// A small message does not compress alone, and a compressor for each socket would cost more than the rest of a delivery.
//
//  1. The hub marks a [Delivery] if its format can compress and a rule asks for that.
//  2. Marked deliveries gather as a piece, in a slot at the end of each queue. Queues that have had the same
//     deliveries point to the same piece.
//  3. The piece ends when it is large, when anything else is queued, or with the node's round. Pings go ahead of it.
//  4. One goroutine compresses it under no lock, and fills every slot that waits for it. One of the readers, at random, pays.
//
// A reply, or a message that the others do not get, gives a reader pieces of its own until the round ends.
// A piece goes uncompressed if it is small, if none of its readers has allowance left, or while too much waits for the compressors.
// Stored pages are compressed by the goroutine that feeds them, and shared through pagecache.go.
//
// # Locks
//
// Locks are taken in this order: the eviction's, a queue's, a piece's or the rounds' or the budget's. No two queues' locks are held at once.
// Under a queue's lock run only Writer.Wake, a Run's and a Batch's encoders, the maker of a Latest's Source, Opening.Kept, and the Group's written function.
package queue
