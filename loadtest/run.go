package loadtest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"net/url"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/sluice/sluice/auth"
	"github.com/sluice/sluice/internal/wire"
	"github.com/sluice/sluice/loadtest/internal/client"
	"github.com/sluice/sluice/loadtest/internal/report"
)

// A run belongs to the goroutine that called Run. Its readers, meter and monitor say what they share.
type run struct {
	plan      Plan
	target    Target
	socketURL *url.URL
	id        string    // in every name, so that runs on one gateway do not mix
	prefix    string    // of the readers' channels
	epoch     time.Time // from which stamps count

	readers   []*reader
	following sync.WaitGroup
	publisher *publisher
	listening sync.WaitGroup // to the publisher's connections
	meter     *meter
	monitor   *monitor
	progress  progress

	disturbances *disturbances // nil without bystanders
	greeds       []*greed
	crowd        *crowd
	others       sync.WaitGroup // all clients beside the bystanders, which end with the run's context

	baseline     reading   // before the readers connected
	readings     []reading // from the start of the load to its end
	start, end   time.Duration
	reconnectErr error // why readers did not get back in after a storm
	viewerErr    error // what ended one of the viewers that were closed
	unfinished   bool  // an interruption left messages under way
	report       report.Report
}

// A Report is the result of one run.
type Report = report.Report

// Run carries out a plan, and shows its progress. When the context ends, it returns the report so far.
// An error means that the test could not be run; a gateway that fails it gives a report that says so.
func Run(ctx context.Context, plan Plan, target Target, progress io.Writer) (*Report, error) {
	r, err := newRun(plan, target)
	if err != nil {
		return nil, err
	}
	defer r.progress.start(progress)()
	working, abort := context.WithCancelCause(ctx)
	defer abort(nil)

	if err = r.prepare(working, abort); err == nil {
		r.load(working, abort)
	}
	r.report.Interrupted = ctx.Err() != nil
	var publishErr error
	if !r.report.Interrupted {
		publishErr = context.Cause(working)
	}
	abort(nil)
	r.close()

	if _, refused := errors.AsType[wire.Refusal](publishErr); refused {
		err = fmt.Errorf("the gateway refused a message: %w", publishErr)
	}
	if err != nil {
		return nil, r.withAdvice(err)
	}
	r.summarize()
	r.addVerdict(publishErr)
	return &r.report, nil
}

func newRun(plan Plan, target Target) (*run, error) {
	if err := plan.Check(); err != nil {
		return nil, err
	}
	base, err := target.base()
	if err != nil {
		return nil, err
	}
	if plan.bystanders && (target.Secret == "" || target.Token != "") {
		return nil, fmt.Errorf("%s signs a token for each of its users, so it needs the gateway's jwt-secret, and no --token", plan.name)
	}
	admin, err := target.token(auth.Token{Admin: true}, plan.Duration)
	if err != nil {
		return nil, err
	}
	r := &run{plan: plan, target: target, socketURL: base.JoinPath("ws"), epoch: time.Now(),
		id: strings.ToLower(rand.Text()[:6]), meter: newMeter(), monitor: newMonitor(base, admin)}
	if r.prefix = r.name("", ""); plan.bystanders {
		r.disturbances = new(disturbances)
	}
	r.publisher = newPublisher(&r.plan, r.prefix, r.epoch)
	return r, nil
}

func (r *run) prepare(ctx context.Context, abort context.CancelCauseFunc) error {
	token, err := r.target.token(auth.Token{Backend: true, Grants: auth.Grants{Publish: []string{r.prefix + "*"}}}, r.plan.Duration)
	if err != nil {
		return err
	}
	for range r.plan.Publishers {
		conn, err := client.Dial(ctx, client.Login{URL: r.socketURL, Token: token})
		if err != nil {
			return fmt.Errorf("the publisher could not connect: %w", err)
		}
		r.publisher.conns = append(r.publisher.conns, conn)
		r.listening.Go(func() { abort(r.listen(conn)) })
	}
	r.baseline = r.monitor.read()
	if err := r.connectReaders(ctx); err != nil {
		return fmt.Errorf("readers: %w", err)
	}
	if r.plan.storm && ctx.Err() == nil {
		r.storm(ctx)
	}
	if r.plan.Viewers > 0 {
		return r.prepareCrowd(ctx)
	}
	return r.prepareGreed(ctx)
}

// listen reads a publisher's connection. A refusal ends the run, unless there are bystanders: then it is counted.
func (r *run) listen(conn *client.Conn) error {
	if r.disturbances == nil {
		return conn.Await(func(wire.Reply) bool { return false })
	}
	return conn.Listen(func(e client.Event) bool { r.disturbances.notice(e); return false })
}

// load is the part of a run that is measured.
func (r *run) load(ctx context.Context, abort context.CancelCauseFunc) {
	stopReadings := r.startReadings()
	r.start = time.Since(r.epoch)
	elapsed := func() time.Duration { return time.Since(r.epoch) - r.start }
	show := func(deliveries string) {
		r.progress.show(func() string {
			return fmt.Sprintf("%s: %.0f of %.0f s, %s", r.plan.name, elapsed().Seconds(), r.plan.Duration.Seconds(), deliveries)
		})
	}
	show(noMessages)
	stopSampling := every(min(max(r.plan.Duration/40, 20*time.Millisecond), time.Second), func() { show(r.meter.sample(elapsed())) })

	for _, g := range r.greeds {
		r.others.Go(func() { g.start(ctx) })
	}
	if r.crowd != nil {
		r.others.Go(func() { r.crowd.start(ctx) })
	}
	if r.plan.Started != nil {
		r.plan.Started()
	}
	if r.plan.idle {
		sleep(ctx, r.plan.Duration)
		stopReadings() // before the messages that prove the readers alive
	}
	if err := r.publish(ctx); err != nil {
		// A close frame, which the connection's reader is about to get, says more than a failed write.
		sleep(ctx, 100*time.Millisecond)
		abort(err)
	}
	r.end = time.Since(r.epoch)
	stopSampling()
	r.progress.show(func() string { return "waiting for the last messages" })
	r.awaitDelivery(ctx, false)
	if r.await(ctx, r.greedsWithNothingDone); r.crowd != nil {
		r.await(ctx, r.crowd.missing)
	}
	stopReadings()

	for _, reader := range r.readers {
		if reader.stalled {
			r.follow(reader) // only by reading does it learn whether it was dropped
		}
	}
	r.awaitDelivery(ctx, true)
}

func (r *run) publish(ctx context.Context) error {
	r.publisher.setWriteTimeout(r.plan.Duration + 2*r.plan.Grace)
	defer context.AfterFunc(ctx, func() { r.publisher.setWriteTimeout(time.Second) })()
	var err error
	switch {
	case r.plan.idle:
		err = r.publisher.atFullSpeed(ctx, r.readers, r.plan.Grace, int64(r.plan.Channels))
	case r.plan.Rate == 0:
		err = r.publisher.atFullSpeed(ctx, r.readers, r.plan.Duration, math.MaxInt64)
	default:
		err = r.publisher.bySchedule(ctx)
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return errors.New("the gateway stopped taking messages")
	}
	return err
}

// startReadings takes readings now, at intervals, and when it is first stopped.
func (r *run) startReadings() (stop func()) {
	read := func() {
		reading := r.monitor.read()
		if r.readings = append(r.readings, reading); reading.drops != nil && !maps.Equal(reading.drops, r.baseline.drops) {
			r.monitor.readDrops()
		}
	}
	interval := time.Second
	if r.plan.idle {
		interval = 2500 * time.Millisecond // a gateway gives memory back only after a second without work
	}
	read()
	stopReading := every(interval, read)
	return sync.OnceFunc(func() { stopReading(); read() })
}

func (r *run) close() {
	r.progress.show(func() string { return "closing" })
	disconnect(r.readers)
	for _, conn := range r.publisher.conns {
		conn.Abort()
	}
	r.following.Wait()
	r.listening.Wait()
	r.others.Wait()
	r.monitor.http.CloseIdleConnections()
}

func (r *run) note(format string, values ...any) {
	r.report.Notes = append(r.report.Notes, fmt.Sprintf(format, values...))
}
