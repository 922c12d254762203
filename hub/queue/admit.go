package queue

// canAdmit reports whether waiting values can follow those that were last taken. It may be called on nil.
func (v *latestValues) canAdmit(q *Queue) bool {
	return v != nil && len(v.waiting) > 0 && !v.compressing && v.admitted.unsent(q) == 0 && !v.flight.isFull()
}

// admitWaiting moves the next few waiting values into the queue. Those that are compressed go last, as one piece.
func (q *Queue) admitWaiting() {
	latest, step := q.latest, q.group.Step()
	var together []Delivery
	room := int(min(int64(step), expectedRatio*latest.flight.room()))
	for len(latest.waiting) > 0 && !latest.flight.isFull() && latest.admitted.isOpen(q, step/2+1) {
		d := &latest.waiting[0].newest
		if d.Compression != Uncompressed && together != nil && d.Size > room {
			break
		}
		if v, before := popFront(&latest.waiting), q.size; v.owner.ended {
			latest.stale--
		} else if d.Compression != Uncompressed {
			together, room = append(together, *d), room-d.Size
			v.forget()
		} else if v.send(); q.size > before {
			latest.admitted.add(q, q.size-before, q.size)
		}
	}
	if together != nil {
		q.endGathering()
		s := q.appendSlot()
		s.gathering, latest.compressing = gathering{piece: newPiece(together), growing: true, values: true, admitted: true}, true
		q.endGathering()
	}
}

func popFront[T any](list *[]*T) *T {
	front := (*list)[0]
	(*list)[0] = nil
	if *list = (*list)[1:]; len(*list) == 0 {
		*list = nil
	}
	return front
}
