package loadtest

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/auth"
	"github.com/sluice/sluice/internal/wire"
	"github.com/sluice/sluice/loadtest/internal/client"
	"github.com/sluice/sluice/loadtest/internal/report"
)

const (
	concurrentLogins = 64 // at a time, outside a storm
	// spareDescriptors are given back after a limit was hit, for reading metrics and writing the report.
	spareDescriptors = 8
	stormAttempts    = 8
	codeTooMany      = 4029
)

// connectReaders connects the readers. Where a limit of this machine or the gateway stops that, the run goes on with fewer.
func (r *run) connectReaders(ctx context.Context) error {
	for number := range r.plan.Readers {
		r.readers = append(r.readers, &reader{number: number, stalled: r.plan.stalls(number), checker: newChecker(&r.plan, number), disturbances: r.disturbances})
	}
	logins, err := r.connect(ctx, "connecting", concurrentLogins, 1)
	r.report.Connect = logins
	advice := limitAdvice(err, r.plan.Readers+r.plan.Publishers)
	if advice == "" {
		return err
	}
	keep := len(r.readers)
	if errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) || errors.Is(err, syscall.EADDRNOTAVAIL) {
		keep = max(keep-spareDescriptors, 0)
	}
	disconnect(r.readers[keep:])
	if r.readers = r.readers[:keep]; keep == 0 {
		return fmt.Errorf("no reader could connect. %s", advice)
	}
	r.note("The test ran with %s of %s readers. %s", report.Whole(int64(keep)), report.Whole(int64(r.plan.Readers)), advice)
	return nil
}

// storm cuts every reader off, and has all come back at once.
func (r *run) storm(ctx context.Context) {
	disconnect(r.readers)
	r.following.Wait()
	for _, reader := range r.readers {
		reader.conn, reader.err = nil, nil
		reader.ended.Store(false)
	}
	before := len(r.readers)
	logins, err := r.connect(ctx, "reconnecting", before, stormAttempts)
	if r.report.Storm = &logins; err != nil {
		r.reconnectErr = fmt.Errorf("only %d of %d readers got back in: %w", len(r.readers), before, err)
	}
}

// connect logs the readers in, until the first failure. It leaves those that got in.
func (r *run) connect(ctx context.Context, doing string, atOnce, attempts int) (report.Logins, error) {
	var logins report.Logins
	var finished, retries atomic.Int64
	waits := make([]time.Duration, len(r.readers))
	before, start := r.monitor.read(), time.Now()
	r.progress.show(func() string { return fmt.Sprintf("%s: %d of %d", doing, finished.Load(), len(waits)) })

	group, going := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for i, reader := range r.readers {
		if going.Err() != nil {
			break
		}
		group.Go(func() error {
			began := time.Now()
			if atOnce == len(waits) {
				began = start // waiting for a turn is part of a storm
			}
			err := r.logIn(ctx, reader)
			// It backs off with jitter, as a browser client does.
			for attempt := 1; err != nil && attempt < attempts && sleep(ctx, rand.N(50*time.Millisecond<<attempt)); attempt++ {
				if retries.Add(1) == 1 {
					logins.RetryCause = err.Error()
				}
				err = r.logIn(ctx, reader)
			}
			if err == nil {
				waits[i] = time.Since(began)
				finished.Add(1)
			}
			return err
		})
	}
	err := group.Wait()

	logins.Seconds, logins.Retries = time.Since(start).Seconds(), retries.Load()
	latencies := newHistogram()
	for i, reader := range r.readers {
		if reader.conn != nil {
			latencies.add(waits[i].Microseconds(), 1)
		}
	}
	logins.Latency = latencies.summary()
	if after := r.monitor.read(); before.hasProcess && after.hasProcess {
		logins.GatewayCPUSeconds = after.cpuSeconds - before.cpuSeconds
	}
	r.readers = slices.DeleteFunc(r.readers, func(reader *reader) bool { return reader.conn == nil })
	if ctx.Err() != nil {
		return logins, nil // the run reports why it ended
	}
	return logins, err
}

func (r *run) logIn(ctx context.Context, reader *reader) (err error) {
	first, count := r.plan.channelsOf(reader.number)
	if reader.token == "" {
		// Each is an ordinary user, unless the limits of one would bind.
		wanted := auth.Token{User: "loadtest-" + strconv.Itoa(reader.number), Backend: count > 1, Grants: auth.Grants{Subscribe: []string{r.prefix + "*"}}}
		if reader.token, err = r.target.token(wanted, r.plan.Duration); err != nil {
			return err
		}
	}
	login := client.Login{URL: r.socketURL, Batch: r.plan.Batch, Token: reader.token}
	for i := range count {
		name := r.prefix + strconv.Itoa(first+i*r.plan.Readers)
		if r.plan.patterns {
			login.Commands = append(login.Commands, psubscribe(name+".*").End())
		} else {
			login.Commands = append(login.Commands, wire.Begin(nil, "subscribe").String("channel", name).End())
		}
	}
	if reader.conn, err = client.Dial(ctx, login); err == nil && !reader.stalled {
		r.follow(reader)
	}
	return err
}

func (r *run) follow(reader *reader) {
	r.following.Go(func() { reader.follow(r.meter.recorderFor(reader.number), r.epoch) })
}

func disconnect(readers []*reader) {
	for _, reader := range readers {
		reader.conn.Abort()
	}
}
