package queue

import (
	"testing"
	"time"
)

type idleWriter struct{}

func (idleWriter) Wake(bool) {}

// oneValue is a Run of one message, whose key it is.
type oneValue string

func (oneValue) Len() int            { return 1 }
func (oneValue) Seq(int) uint64      { return 0 }
func (v oneValue) Key(int) string    { return string(v) }
func (v oneValue) One(int) *Delivery { return v.All() }
func (v oneValue) All() *Delivery    { return &Delivery{Head: NewChunk([]byte(v), true), Size: len(v)} }

func TestValuesOfEndedSubscriptionsDoNotPileUp(t *testing.T) {
	group := NewGroup(Limits{}, func(time.Duration) {})
	defer group.Close()
	var q Queue
	q.Init(group, &Framing{}, idleWriter{}, nil)
	q.Send([]byte("unread"))
	q.SetStalled(true)
	q.NewLatest(false, nil).Deliver(oneValue("stays"))
	for range 100 {
		l := q.NewLatest(false, nil)
		l.Deliver(oneValue("goes"))
		l.End()
	}
	if listed := len(q.latest.waiting); listed > 2 {
		t.Errorf("%d values are listed", listed)
	}
	if q.Discard(); group.budget.used.Load() != 0 || len(group.budget.list()) != 0 {
		t.Errorf("%d bytes and %d holders are left", group.budget.used.Load(), len(group.budget.list()))
	}
}
