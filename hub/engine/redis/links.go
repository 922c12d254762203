package redis

import (
	"strings"

	"github.com/sluice/sluice/hub/engine"
)

// watchLinks reports a gap whenever a link from another node of the Cluster has come or gone. A PUBLISH to that node
// comes over the link, and Redis neither repeats what a broken one has lost nor tells anyone.
// The first look must precede the connection's own gap.
func (c *connection) watchLinks() {
	last, _ := c.readLinks()
	c.every(pingEvery, func() error {
		if links, ok := c.readLinks(); ok && links != last {
			last = links
			c.log.Warn("a link between the Redis Cluster's nodes has changed, so a PUBLISH to another of them may have been lost")
			c.afterDispatch(func() {
				if c.dispatcher.open {
					c.receiver.Gap(engine.Name{})
				}
			})
		}
		return nil
	})
}

// readLinks returns a text that changes with them. By then, Redis honours no cursor from before the change.
func (c *connection) readLinks() (links string, ok bool) {
	links, err := c.eval(linksScript, c.storeArgs(c.rules.Load())...).ToString()
	if c.logError(err); err == nil && links == "" && c.isNewProblem("links") {
		c.log.Warn("Redis refuses CLUSTER LINKS or CLUSTER NODES, so no gap will report a PUBLISH that is lost between the Cluster's nodes")
	}
	return links, err == nil
}

// isForeignMark reports whether a mark has come over a link, as from a former owner of the slot that wakes up and runs
// what it was last sent. Its Seq is not in this server's order, and the keepers would drop what follows it as stored already.
func (c *connection) isForeignMark(detail string) bool {
	_, publishCount, _ := strings.Cut(detail, " ")
	return c.cluster != nil && !strings.HasPrefix(publishCount, c.runID)
}
