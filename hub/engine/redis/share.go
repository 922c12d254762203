package redis

import (
	"slices"
	"sync"
)

// A round trip costs the node and Redis far more than a message in it. So publishers who have
// few messages share theirs: all that come during one round trip go in the next, and settle together.
const sharedLength = 32

// A sharedPublish is one publisher's part. Its messages are borrowed, so the publisher waits for it whatever happens.
type sharedPublish struct {
	rules    *rules
	pipeline []publication
	done     sync.WaitGroup
}

func (c *connection) publishShared(rules *rules, pipeline []publication) {
	part := &sharedPublish{rules: rules, pipeline: pipeline}
	if part.done.Add(1); c.sharedPublishes.put(part, 0) {
		part.done.Wait()
		return
	}
	for _, p := range pipeline {
		p.result.Err = errDown
	}
}

func (c *connection) sendShared(parts []*sharedPublish) {
	// Kept messages come together, so that they share calls of the script.
	pipeline := make([]publication, 0, len(parts))
	for _, kept := range []bool{false, true} {
		for _, part := range parts {
			if (part.pipeline[0].rule != nil) == kept {
				pipeline = append(pipeline, part.pipeline...)
			}
		}
	}
	for chunk := range slices.Chunk(pipeline, pipelineLength) {
		c.publish(parts[len(parts)-1].rules, chunk, true)
	}
	for _, part := range parts {
		if !c.countReceivers(part.pipeline) || !c.sharedSettles.put(part, 0) {
			part.done.Done()
		}
	}
}

func (c *connection) settleShared(parts []*sharedPublish) {
	_ = c.settle() // Redis has the messages, and a gap will report the loss
	for _, part := range parts {
		part.done.Done()
	}
}
