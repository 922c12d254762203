package hub

import (
	"github.com/sluice/sluice/hub/engine"
	"github.com/sluice/sluice/hub/queue"
)

func (r receiver) Skipped(channel string) {
	topics, s, _ := r.lockMatching(nil, channel)
	s.Unlock()
	for _, t := range topics {
		r.Gap(t.name)
	}
}

func (r receiver) Gap(name engine.Name) {
	var topics []*topic
	if name == (engine.Name{}) {
		topics = r.topics()
	} else if t := r.find(name); t != nil {
		topics = []*topic{t}
	}
	// The gap comes after all of the old openings, and before any of the new.
	affected := map[*Subscriber]bool{}
	var snapshots []*queue.Feed
	for _, t := range topics {
		for _, m := range t.interrupt() {
			if affected[m.subscriber] = true; m.latest != nil {
				m.latest.AwaitList()
				snapshots = append(snapshots, m.latest.NewSnapshot())
			}
		}
	}
	for s := range affected {
		s.sendGap(name)
	}
	for _, t := range topics {
		if w := r.watchersOf(t.name); w != nil {
			w.reloadRoster()
		}
	}
	// Only now, so that the first read of each page serves them all.
	for _, snapshot := range snapshots {
		snapshot.Start(false)
	}
}

func (s *Subscriber) sendGap(name engine.Name) {
	defer s.Recover()
	if frame := s.client().Missed(name); frame != nil {
		s.Send(frame)
	}
}
