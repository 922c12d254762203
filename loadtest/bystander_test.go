package loadtest

import (
	"bytes"
	"io"
	"strings"
	"testing"

	"github.com/sluice/sluice/loadtest/internal/report"
)

func smallGreed(t *testing.T, kinds ...string) Plan {
	plan := small(t, "greedy")
	plan.Readers, plan.Greed, plan.shrink = 2, kinds, 100
	return plan
}

func smallCrowd(t *testing.T) Plan {
	plan := small(t, "crowd")
	plan.Readers, plan.Viewers, plan.ViewerChannels, plan.Updates = 2, 6, 5, 0
	return plan
}

func wantShown(t *testing.T, result *report.Report, parts ...string) {
	t.Helper()
	for _, write := range []func(io.Writer) error{result.WriteText, result.WriteHTML} {
		var text strings.Builder
		if err := write(&text); err != nil {
			t.Fatal(err)
		}
		for _, part := range parts {
			if !strings.Contains(text.String(), part) {
				t.Errorf("no %q in %.40q", part, &text)
			}
		}
	}
}

// followedBy adds an event after each frame that holds a text.
func followedBy(event, text string) fault {
	return func(frames [][]byte) [][]byte {
		if frame := frames[len(frames)-1]; bytes.Contains(frame, []byte(text)) {
			return [][]byte{frame, []byte(event)}
		}
		return newest(frames)
	}
}

func TestEveryKindOfGreedGetsSomethingDone(t *testing.T) {
	plan := smallGreed(t, greedNames()...)
	result := mustRun(t, plan, launchWith(t, plan.Settings()))
	if wantFailed(t, result); result.Bystanders.Latency.Count != 80 || len(result.Greed) != len(greedKinds) {
		t.Errorf("got %+v and %+v", result.Bystanders, result.Greed)
	}
	for _, g := range result.Greed {
		if g.Done == 0 || g.Connections == 0 {
			t.Errorf("got %+v", g)
		}
	}
	wantShown(t, result, append(greedNames(), "Bystander latency")...)
}

func TestKindsDivideTheUsersLimits(t *testing.T) {
	plan := smallGreed(t, "own-copies", "empty-snapshots")
	plan.shrink = 10
	result := mustRun(t, plan, launchWith(t, plan.Settings(), "--max-user-connections=10", "--max-user-patterns=25"))
	if len(result.Greed) != 2 {
		t.Fatalf("got %+v", result.Greed)
	}
	for _, g := range result.Greed {
		if g.Clients != 5 || g.Done == 0 {
			t.Errorf("got %+v", g)
		}
	}
}

func TestRefusedGreedIsCountedAndShown(t *testing.T) {
	plan := smallGreed(t, "new-channels")
	plan.Grace /= 20 // it waits that long for the kind to get anything done
	result := runUntil(t, &plan, &plan.Grace, launchWith(t, plan.Settings(), "--max-message-size=4kb"),
		func(r *report.Report) bool { return r.Greed[0].Refused+r.Greed[0].Closed > 0 })
	if g := result.Greed[0]; g.Done != 0 || g.Refused+g.Closed == 0 {
		t.Errorf("got %+v", g)
	}
	wantNote(t, result, "new-channels got nothing done")
}

func TestAGapOrAnErrorToABystanderFailsTheRun(t *testing.T) {
	target := launch(t)
	for _, c := range []struct {
		published, delivered fault
		gaps, errors         int64
	}{
		{newest, at(3, followedBy(`{"type":"gap"}`, "")), 2, 0},
		{at(1, followedBy(`{"type":"unknown"}`, "")), newest, 0, 1},
	} {
		plan := smallGreed(t) // nothing makes the run wait for the publisher's error
		result := runUntil(t, &plan, &plan.Duration, proxy(t, target, c.published, c.delivered), func(r *report.Report) bool { return r.Bystanders.Errors >= c.errors })
		if wantFailed(t, result, "bystanders"); result.Bystanders.Gaps != c.gaps || result.Bystanders.Errors != c.errors || result.Delivered != 2*result.Published {
			t.Errorf("got %+v, want %d gaps and %d errors", result.Bystanders, c.gaps, c.errors)
		}
	}
}

func TestViewersAreCurrentOnceTheyHaveEveryChannel(t *testing.T) {
	target := launchWith(t, smallCrowd(t).Settings())
	// The frames of a viewer's snapshot are its only ones with a pattern.
	afterSnapshot := func(then func(snapshot [][]byte) [][]byte) fault {
		return at(5, func(frames [][]byte) [][]byte {
			if !bytes.Contains(frames[4], []byte(`"pattern"`)) {
				return newest(frames)
			}
			return then(frames)
		})
	}
	gap := []byte(`{"type":"gap"}`)
	for name, c := range map[string]struct {
		fault           fault
		current, closed int
		gaps            int64
	}{
		"undisturbed":          {newest, 6, 0, 0},
		"a gap and a snapshot": {afterSnapshot(func(s [][]byte) [][]byte { return append([][]byte{gap}, s...) }), 6, 0, 6},
		"a gap and too little": {afterSnapshot(func(s [][]byte) [][]byte { return [][]byte{gap, s[4], s[4], s[3], s[2], s[1]} }), 0, 0, 6},
		"closed":               {afterSnapshot(func([][]byte) [][]byte { return [][]byte{nil} }), 0, 6, 0},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			plan := smallCrowd(t)
			if c.current+c.closed == 0 {
				plan.Grace /= 10 // it waits that long for what never comes
			}
			result := runUntil(t, &plan, &plan.Grace, proxy(t, target, newest, c.fault), func(r *report.Report) bool { return r.Crowd.Gaps >= c.gaps })
			got := result.Crowd
			if got.Current != c.current || got.Closed != c.closed || got.Gaps != c.gaps || got.CurrentAt.IsZero() != (c.current == 0) {
				t.Errorf("got %+v", got)
			}
			if c.current == 0 {
				wantFailed(t, result, "viewers")
			} else if wantFailed(t, result); c.gaps > 0 {
				wantShown(t, result, "Bystander latency", "after the last gap")
			}
		})
	}
}

func TestWhatAGatewayLacksIsNamed(t *testing.T) {
	bare, short := launch(t), launchWith(t, `channels: [{match: "*", keep: 1}]`)
	for _, c := range []struct {
		plan   Plan
		target Target
		want   string
	}{
		{smallCrowd(t), bare, `match: "loadtest.kept.*"`},
		{smallGreed(t, "new-channels"), bare, "is not kept"},
		{smallGreed(t, "empty-snapshots"), bare, "is not kept"},
		{smallGreed(t, "replays"), short, "too little is kept"},
		{smallGreed(t, anonymousPatterns), bare, `anonymous: { subscribe: ["loadtest.public.*"] }`},
		{smallCrowd(t), Target{URL: bare.URL}, "needs the gateway's jwt-secret"},
	} {
		if _, err := Run(t.Context(), c.plan, c.target, io.Discard); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}
