package redis

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/hub/engine"
)

// Redis takes in large messages faster than it sends them on, however fast the nodes read, and
// drops a node for which it holds too much. Small ones it takes in no faster than it sends.
const (
	largeMessage = 4 << 10
	maxUnread    = 1 << 20 // bytes of large messages from one node, unless they are a single message

	// maxCopies of a message come to a node: by its channel, by its cover and, for a moment, by the cover that replaces that one.
	maxCopies = 3

	// defaultOutputLimit is Redis's client-output-buffer-limit for pubsub, unless an operator has changed it.
	defaultOutputLimit = 32 << 20
)

// usableBytes returns how many bytes of messages fit under an output limit, which counts them as Redis's allocator rounds them up.
func usableBytes(limit int) int { return limit / 4 * 3 }

// A pacer holds large messages back until every node has read those before them.
type pacer struct {
	queue *workQueue[permit]

	// Owned by grantPermits.
	unread      []permit // granted since the nodes last caught up
	unreadBytes int
	skipUntil   time.Time // after a node has failed to answer, the others are not waited for until then
}

// A permit lets a publisher send so many bytes.
type permit struct {
	bytes         int
	granted, sent *future
}

// pace waits until so many bytes may be sent. The caller finishes sent once Redis has them.
func (c *connection) pace(bytes int) (sent *future) {
	p := permit{bytes, newFuture(), newFuture()}
	c.pacer.queue.put(p, 0)
	_ = c.await(p.granted) // here and below, a lost connection shows when the messages are sent
	return p.sent
}

// paceIfLarge is pace for so many messages, or returns nil at once if they are small on average.
func (c *connection) paceIfLarge(messages, bytes int) (sent *future) {
	if bytes < messages*largeMessage {
		return nil
	}
	return c.pace(bytes)
}

func (c *connection) grantPermits(permits []permit) {
	p := &c.pacer
	for _, next := range permits {
		if p.unreadBytes > 0 && p.unreadBytes+next.bytes > maxUnread {
			for _, earlier := range p.unread {
				_ = c.await(earlier.sent)
			}
			if time.Now().Before(p.skipUntil) {
				_ = c.settle()
			} else if errors.Is(c.awaitNodes(everyNode), errNodeSilent) {
				p.skipUntil = time.Now().Add(nodeLease)
			}
			p.unread, p.unreadBytes = p.unread[:0], 0
		}
		p.unread, p.unreadBytes = append(p.unread, next), p.unreadBytes+next.bytes
		next.granted.finish(nil)
	}
}

// checkSize refuses a payload whose copies for one node could make Redis drop it.
func (c *connection) checkSize(size int) error {
	if size*maxCopies <= usableBytes(defaultOutputLimit) {
		return nil
	}
	if limit := c.outputLimit(); limit > 0 && size*maxCopies > usableBytes(limit) {
		return fmt.Errorf("%w: the payload is %d bytes, and Redis's client-output-buffer-limit for pubsub leaves room for %d",
			engine.ErrTooLarge, size, usableBytes(limit)/maxCopies)
	}
	return nil
}

// outputLimit returns Redis's hard limit for subscribers, which is 0 for none, or the default if it cannot be read.
func (c *connection) outputLimit() int {
	const setting = "client-output-buffer-limit"
	config, _ := c.do("CONFIG", "GET", setting).AsStrMap()
	words := strings.Fields(config[setting])
	if i := slices.Index(words, "pubsub"); i >= 0 && i+1 < len(words) {
		return int(number(words[i+1]))
	}
	return defaultOutputLimit
}
