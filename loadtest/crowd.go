package loadtest

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/wire"
	"github.com/sluice/sluice/loadtest/internal/client"
	"github.com/sluice/sluice/loadtest/internal/report"
	"github.com/sluice/sluice/loadtest/internal/stamp"
)

// A crowd is many viewers who hold latest on one pattern, and the backend that updates its channels.
type crowd struct {
	run     *run
	prefix  string // of the channels' names
	backend *client.Conn
	viewers []*viewer
	began   time.Time // to join
	updates atomic.Int64
}

// A viewer is current when it has had a value of every channel since its subscription or its last gap.
type viewer struct {
	token   string
	missing atomic.Int64 // channels without such a value; 0 once the viewer has failed

	// Owned by its goroutine, until the run has closed.
	seen                           []bool
	gaps                           int64
	firstCurrent, current, lastGap time.Time // current is zero while it is not
	err                            error
}

func (r *run) prepareCrowd(ctx context.Context) (err error) {
	if err := r.checkKept(ctx); err != nil {
		return err
	}
	c := &crowd{run: r, prefix: r.name(keptNames, "viewed.")}
	for number := range r.plan.Viewers {
		v := &viewer{seen: make([]bool, r.plan.ViewerChannels)}
		if v.token, err = r.tokenFor("loadtest-viewer-" + strconv.Itoa(number)); err != nil {
			return err
		}
		v.missing.Store(int64(len(v.seen)))
		c.viewers = append(c.viewers, v)
	}
	if c.backend, err = r.backend(ctx, numbered(r.plan.ViewerChannels, c.value)); err != nil {
		return err
	}
	if r.crowd = c; r.plan.JoinFirst {
		r.progress.show(func() string { return "the viewers are joining" })
		c.join(ctx)
		r.await(ctx, c.missing)
	}
	return nil
}

func (c *crowd) value(channel int) wire.Object {
	return publishTo(c.prefix+strconv.Itoa(channel), string(stamp.Stamp{Channel: uint32(channel)}.Append(nil)))
}

// start updates the channels in turn, until the context ends.
func (c *crowd) start(ctx context.Context) {
	plan := &c.run.plan
	if !plan.JoinFirst {
		c.join(ctx)
	}
	for i := 0; plan.Updates > 0 && sleep(ctx, time.Second/time.Duration(plan.Updates)); i++ {
		if _, err := c.backend.Write(client.AppendText(nil, c.value(i%plan.ViewerChannels).End())); err != nil {
			return // the report shows how many there were
		}
		c.updates.Add(1)
	}
}

// join starts the viewers. A login does not wait for the snapshots of those before it.
func (c *crowd) join(ctx context.Context) {
	c.began = time.Now()
	r := c.run
	subscription := client.AppendText(nil, psubscribe(c.prefix+"*").Bool("latest", true).Int("interval", r.plan.Interval.Milliseconds()).End())
	var next atomic.Int64
	for range concurrentLogins {
		r.others.Go(func() {
			for i := int(next.Add(1)); i <= len(c.viewers); i = int(next.Add(1)) {
				v := c.viewers[i-1]
				if conn, err := client.Dial(ctx, client.Login{URL: r.socketURL, Batch: r.plan.Batch, Token: v.token}); err != nil {
					v.end(ctx, err)
				} else {
					context.AfterFunc(ctx, conn.Abort)
					r.others.Go(func() { v.end(ctx, v.watch(conn, subscription)) })
				}
			}
		})
	}
}

func (v *viewer) watch(conn *client.Conn, subscription []byte) error {
	defer conn.Abort()
	if _, err := conn.Write(subscription); err != nil {
		return err
	}
	var refusal error
	err := conn.Listen(func(e client.Event) bool {
		if v.notice(e); e.Is("error") {
			refusal = errors.New(string(e))
		}
		return refusal != nil
	})
	return cmp.Or(refusal, err)
}

func (v *viewer) notice(e client.Event) {
	if e.Is("gap") {
		clear(v.seen)
		v.missing.Store(int64(len(v.seen)))
		v.gaps, v.lastGap, v.current = v.gaps+1, time.Now(), time.Time{}
		return
	}
	var scanner stamp.Scanner
	for _, s := range scanner.Scan(make([]stamp.Stamp, 0, 1), e) {
		if int(s.Channel) >= len(v.seen) || v.seen[s.Channel] {
			continue
		}
		if v.seen[s.Channel] = true; v.missing.Add(-1) == 0 {
			v.current = time.Now()
			v.firstCurrent = cmp.Or(v.firstCurrent, v.current)
		}
	}
}

func (v *viewer) end(ctx context.Context, err error) {
	if v.missing.Store(0); ctx.Err() == nil {
		v.err = err
	}
}

// missing returns how many values the viewers are still waiting for.
func (c *crowd) missing() (values int64) {
	for _, v := range c.viewers {
		values += v.missing.Load()
	}
	return values
}

// summary also returns what ended one of the viewers that were closed.
func (c *crowd) summary() (out *report.Crowd, failure error) {
	plan := &c.run.plan
	out = &report.Crowd{Viewers: len(c.viewers), Channels: plan.ViewerChannels, IntervalMs: plan.Interval.Milliseconds(), Updates: c.updates.Load()}
	var first, last, gap time.Time
	for _, v := range c.viewers {
		if out.Gaps += v.gaps; v.err != nil {
			out.Closed, failure = out.Closed+1, v.err
			continue
		}
		if !v.current.IsZero() {
			out.Current++
		}
		first, last = later(first, v.firstCurrent), later(last, v.current)
		// A gap reaches the viewers one after another, and the wait counts from the first of them.
		if v.gaps > 0 && (gap.IsZero() || v.lastGap.Before(gap)) {
			gap = v.lastGap
		}
	}
	if out.Current > 0 && out.Current+out.Closed == out.Viewers {
		if out.CurrentAt, out.JoinSeconds = last, first.Sub(c.began).Seconds(); !gap.IsZero() {
			out.AfterGapSeconds = last.Sub(gap).Seconds()
		}
	}
	return out, failure
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
