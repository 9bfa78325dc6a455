// Package chaos runs a pipeline of real processes on real servers, breaks both while messages are in flight,
// and has package check compare what was sent with what took effect.
//
// The seed fixes the faults, their order and targets, and what each message asks for. It cannot fix the timing.
package chaos

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/eilbote/eilbote/test/internal/chaos/check"
	"github.com/eilbote/eilbote/test/internal/chaos/protocol"
)

// Config describes a run.
type Config struct {
	Topology Topology
	Replicas int // the workers' setting
	Seed     uint64
	Messages int // at least so many are accepted; sending goes on until the last fault is over
	Faults   int
	Only     []string // the kinds of fault; none is all that Eilbote promises to survive
	// TrimJournals bounds the three journals through which every message passes, so that only their newest
	// records are checked. Whole ones make a node of a long run too large to move or to copy within its timeouts.
	TrimJournals bool
	Worker       string // the program from Build
	Dir          string // an empty folder for the workers' logs and the SQLite file
	Logf         func(format string, args ...any)

	service protocol.Service // the only one to strike, if set
}

// A Result is the checker's report on a run.
type Result struct {
	check.Report
	Faults  int // that struck
	Repairs int // of a cluster whose nodes did not come to agree by themselves
	Timers  int // that fired
	Took    time.Duration
}

func (r Result) String() string {
	return fmt.Sprintf("%d faults and %d repairs in %s, %s; %d timers fired", r.Faults, r.Repairs, r.Took.Round(time.Second), r.Report, r.Timers)
}

type run struct {
	Config
	traffic
	broker    *deployment
	databases databases
	workers   map[role]*worker
	started   time.Time
	struck    atomic.Int64
	repairs   atomic.Int64
	abort     context.CancelCauseFunc
	cleanups  []func()
}

// Run starts its own servers on loopback, and leaves no process behind. An error means that the run could not
// go as planned, because of a stall, say; the result then says as much as could be checked.
func Run(ctx context.Context, c Config) (Result, error) {
	steps, err := plan(c)
	if err != nil {
		return Result{}, err
	}
	r := &run{Config: c, workers: map[role]*worker{}}
	ctx, r.abort = context.WithCancelCause(ctx)
	defer r.cleanUp()
	if err := r.setUp(ctx); err != nil {
		return Result{}, err
	}
	var watching sync.WaitGroup
	watching.Go(func() { r.watch(ctx) })
	r.atEnd(watching.Wait)

	r.started = time.Now()
	stopTraffic := r.startTraffic(ctx)
	err = r.inflict(ctx, steps)
	if err == nil {
		err = r.awaitAccepted(ctx, c.Messages)
	}
	stopTraffic()
	if ctx.Err() != nil {
		r.showServers(ctx)
		return Result{}, context.Cause(ctx)
	}
	if err != nil {
		r.progress("no more faults: %v", err)
		r.showServers(ctx)
	}
	result, checkErr := r.judge(ctx)
	if err == nil && (checkErr != nil || len(result.Stuck) > 0) {
		r.showServers(ctx)
	}
	result.Faults, result.Repairs, result.Took = int(r.struck.Load()), int(r.repairs.Load()), time.Since(r.started)
	return result, errors.Join(err, checkErr)
}

// showServers logs the state of Redis after a stall, also if the run has been aborted.
func (r *run) showServers(ctx context.Context) {
	if !errors.Is(context.Cause(ctx), context.Canceled) {
		r.progress("the state of Redis:\n%s", r.broker.describe(context.WithoutCancel(ctx)))
	}
}

func (r *run) setUp(ctx context.Context) (err error) {
	if r.broker, err = deploy(ctx, r.Topology); err != nil {
		return err
	}
	r.atEnd(r.broker.stop)
	if err := r.openDatabases(ctx); err != nil {
		return err
	}
	for _, service := range services {
		if err := errors.Join(r.addWorker(role{service, false}), r.addWorker(role{service, true})); err != nil {
			return err
		}
	}
	return r.eachWorker(func(w *worker) error { return w.start(ctx) })
}

func (r *run) eachWorker(do func(*worker) error) error {
	var group errgroup.Group
	for _, w := range r.workers {
		group.Go(func() error { return do(w) })
	}
	return group.Wait()
}

func (r *run) atEnd(cleanup func()) { r.cleanups = append(r.cleanups, cleanup) }

func (r *run) cleanUp() {
	r.abort(nil)
	for _, w := range r.workers {
		if p := w.current.Load(); p != nil {
			p.kill()
		}
	}
	for _, cleanup := range slices.Backward(r.cleanups) {
		cleanup()
	}
}

// inflict spreads the faults over the messages. Those of workers go on while one of a server lasts.
func (r *run) inflict(ctx context.Context, steps []step) error {
	var onServer sync.WaitGroup
	defer onServer.Wait()
	for i, s := range steps {
		err := r.awaitAccepted(ctx, (i+1)*r.Messages/(len(steps)+1))
		if err == nil && s.onWorker != nil {
			err = r.strike(ctx, s)
		} else if err == nil {
			onServer.Wait()
			if err = r.awaitFlow(ctx); err == nil {
				r.announce(s)
				onServer.Go(func() { r.breakServer(ctx, s) })
			}
		}
		if err != nil {
			return fmt.Errorf("%s: %w", s, err)
		}
	}
	return nil
}

// breakServer aborts the run if the servers do not recover, for then there is nothing to judge.
func (r *run) breakServer(ctx context.Context, s step) {
	err := s.onServer(r, ctx, s)
	if err == nil {
		err = r.broker.awaitWhole(ctx)
	}
	if err == nil && r.broker.cluster != nil {
		err = r.reconcile(ctx)
	}
	if err != nil {
		r.abort(fmt.Errorf("the servers did not get over %s: %w", s, err))
	}
}

// awaitAccepted is patient while the sources wait for a backlog that is shrinking.
func (r *run) awaitAccepted(ctx context.Context, n int) error {
	r.wanted.Store(int64(n))
	moved := func() int64 { return r.accepted.Load() + r.finished.Load() }
	for had := moved(); r.accepted.Load() < int64(n); had = moved() {
		if err := await(ctx, "a message to move", func() bool { return moved() > had }); err != nil {
			return err
		}
	}
	return nil
}

// awaitFlow waits until messages both enter and leave the pipeline.
func (r *run) awaitFlow(ctx context.Context) error {
	finished := r.finished.Load()
	if err := r.awaitAccepted(ctx, int(r.accepted.Load())+1); err != nil {
		return err
	}
	return await(ctx, "a message to finish", func() bool { return r.finished.Load() > finished })
}

func (r *run) announce(s step) { r.progress("fault %d of %d: %s", r.struck.Add(1), r.Faults, s) }

func (r *run) progress(format string, args ...any) {
	r.Logf("%s %5.1f s %7d accepted %7d finished  %s",
		r.Topology, time.Since(r.started).Seconds(), r.accepted.Load(), r.finished.Load(), fmt.Sprintf(format, args...))
}

// judge stops the workers before it reads their effects, so that a late duplicate cannot escape.
func (r *run) judge(ctx context.Context) (Result, error) {
	r.progress("waiting for the last messages")
	ended := time.Now()
	stored, err := r.drain(ctx)
	if err != nil {
		return Result{}, fmt.Errorf("search for stored messages: %w", err)
	}
	tickErr := await(ctx, "the schedule to catch up", func() bool { return r.databases.hasTickAfter(ctx, ended) })
	stopErr := r.eachWorker(func(w *worker) error {
		if p := w.current.Load(); !p.doomed.Load() {
			if err := p.stop(ctx); err != nil {
				return fmt.Errorf("%s: %w", w, err)
			}
		}
		return nil
	})
	effects, err := r.databases.effects(ctx)
	times, timesErr := r.databases.times(ctx)
	sagas, sagasErr := r.databases.sagas(ctx)
	if err := errors.Join(err, timesErr, sagasErr); err != nil {
		return Result{}, fmt.Errorf("read the effects: %w", errors.Join(err, context.Cause(ctx)))
	}
	journal, err := r.journal(ctx)
	if err != nil {
		return Result{}, fmt.Errorf("read the journal: %w", err)
	}
	ticks := check.Ticks{From: r.started, Until: ended, Times: times[protocol.TickSeries]}
	delete(times, protocol.TickSeries)
	report := check.Check(check.History{
		Sends: r.sends, Effects: effects, Stored: stored, Journal: journal, Sagas: sagas,
		Ticks: ticks, Starts: times, Interval: protocol.AlarmInterval,
	})
	for _, n := range report.WrongSagas[:min(3, len(report.WrongSagas))] {
		r.Logf("the saga of order %d took the steps %v", n, sagas[n])
	}
	timers := len(effects[protocol.ReminderStage]) + len(effects[protocol.TimeoutStage])
	return Result{Report: report, Timers: timers}, errors.Join(tickErr, stopErr, r.showRecords(ctx, report.Mistold))
}
