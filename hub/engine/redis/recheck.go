package redis

import (
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/sluice/sluice/hub/engine"
)

// recheckTimeout is longer than any node takes that has heard of a recheck in time.
const recheckTimeout = 5 * time.Second

// rechecks are those that the Receiver is busy with, by their sender and number.
type rechecks struct{ running sync.Map }

// Recheck waits for the nodes' answers. If one is missing, that node is cut off or far behind. It then either connects anew and
// asks everything again, or comes to a second message, at which it stops delivering until it has finished.
func (r *revocations) Recheck(recheck engine.Recheck) error {
	c, _, err := r.node.connected()
	if err != nil {
		r.node.receiver.Recheck(recheck)
		return err
	}
	var request string
	_, err = c.awaitBarrier(recheckTimeout, func(detail string) (int64, error) {
		request = detail
		return c.sendControl(recheckers, controlRecheck, detail+" "+toJSON(recheck)).AsInt64()
	})
	if errors.Is(err, errNodeSilent) {
		return c.translate(c.sendControl(recheckers, controlOverdue, request).Error())
	}
	return err
}

// onRecheck reads a barrier's detail, a space and a Recheck.
func (c *connection) onRecheck(detail string) {
	words := strings.SplitN(detail, " ", 3)
	var recheck engine.Recheck
	if len(words) < 3 || !fromJSON(words[2], &recheck) {
		return
	}
	request, finished := words[0]+" "+words[1], newFuture()
	c.rechecks.running.Store(request, finished)
	c.tasks.Go(func() {
		c.receiver.Recheck(recheck)
		c.rechecks.running.Delete(request)
		finished.finish(nil)
		c.answerBarrier(request, true)
	})
}

func (c *connection) onOverdue(request string) {
	if finished, running := c.rechecks.running.Load(request); running {
		<-finished.(*future).done
	}
}
