package session

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"
)

func TestEndingsAreBoundedForEachReason(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := new(Registry)
		r.noteEnding("slow", SlowHard, Ending{})
		r.noteEnding("expired", Refused, Ending{})
		for i := range 15_000 {
			r.noteEnding(fmt.Sprint("user", i), ClientClosed, Ending{})
			r.noteEnding("looping", Refused, Ending{})
		}
		want(t, "endings that a crowd and a loop have left", len(r.Endings("slow"))+len(r.Endings("expired")), 2)
		kept := 0
		for i := range 15_000 {
			kept += len(r.Endings(fmt.Sprint("user", i)))
		}
		if kept < 600 || kept > 1300 {
			t.Errorf("%d of the crowd's endings are kept", kept)
		}
		time.Sleep(endingAge)
		want(t, "endings after an hour", len(r.Endings("slow")), 0)
	})
}
