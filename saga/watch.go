package saga

import (
	"context"
	"database/sql"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/eilbote/eilbote/internal/alert"
	"github.com/eilbote/eilbote/internal/backoff"
	"github.com/eilbote/eilbote/internal/sagastore"
)

// The alerts of the watch.
const (
	alertStuck     alert.Kind = "stuck-saga"
	alertUnwatched alert.Kind = "saga-upkeep-failing"
)

// lookTimeout bounds one look around. What it has not pruned by then is left to the next.
const lookTimeout = 30 * time.Second

// A watch prunes a saga's ended instances, and reports those that are stuck.
type watch struct {
	mu      sync.Mutex // one look at a time
	stopped bool
	stuck   atomic.Int64
}

func (r *Runner[S]) subject() string { return "saga " + r.config.Name }

func (r *Runner[S]) keepWatch(ctx context.Context) {
	defer r.client.Telemetry().ObserveStuckSagas(r.config.Name, r.watch.stuck.Load)()
	every := max(100*time.Millisecond, min(r.client.Lease()/3, r.config.Retain, r.config.MaxWait))
	for awake := true; awake; awake = backoff.Sleep(ctx, every) {
		r.lookAround(ctx)
	}
	r.watch.mu.Lock()
	defer r.watch.mu.Unlock()
	r.watch.stopped = true
	r.client.Alerts().Clear(alertStuck, r.subject())
	r.client.Alerts().Clear(alertUnwatched, r.subject())
}

func (r *Runner[S]) lookAround(ctx context.Context) {
	r.watch.mu.Lock()
	defer r.watch.mu.Unlock()
	if r.watch.stopped || r.manager.Ready() != nil {
		return // an outage has its own report
	}
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	err := r.reportStuck(ctx)
	if err == nil {
		err = r.prune(ctx)
	}
	if err == nil {
		r.client.Alerts().Clear(alertUnwatched, r.subject())
	} else if dialect := r.manager.Dialect(); ctx.Err() == nil && !dialect.IsOutage(err) && !dialect.IsConflict(err) {
		r.client.Alerts().Raise(alert.Alert{
			Kind: alertUnwatched, Subject: r.subject(), Warning: true, Remedy: "remove that cause; it is tried again within seconds",
			Cause: "its ended instances are not pruned, or its stuck ones not found: " + err.Error(),
		})
	}
}

func (r *Runner[S]) reportStuck(ctx context.Context) error {
	count, oldest, err := r.store.Stuck(ctx, r.now())
	if err != nil {
		return err
	}
	r.watch.stuck.Store(count)
	if count == 0 {
		r.client.Alerts().Clear(alertStuck, r.subject())
		return nil
	}
	wayOut := "replay the dead message"
	if oldest.Kind == sagastore.Overdue {
		wayOut = "look for the timer with `eilbote timer list " + r.queue.Name() + "`"
	}
	r.client.Alerts().Raise(alert.Alert{
		Kind: alertStuck, Subject: r.subject(), Destination: r.queue.Name(),
		Since:  time.Now().Add(-time.Duration(r.now()-oldest.StuckAt) * time.Millisecond),
		Cause:  fmt.Sprintf("%d instance(s) are stuck, such as %.100q: %s", count, oldest.Key, whyStuck(oldest)),
		Remedy: fmt.Sprintf("see them with `eilbote saga list %s --stuck`; then %s, or give up with `eilbote saga end`", r.queue.Name(), wayOut),
	})
	return nil
}

func whyStuck(m *sagastore.Message) string {
	switch {
	case m.Kind == sagastore.Dead:
		return fmt.Sprintf("its message %s has died (%s)", m.ID, m.Error)
	case m.Kind == sagastore.Overdue:
		return fmt.Sprintf("its timer %q is overdue: it is paused, was cancelled or lost, or waits behind a backlog", m.Step)
	case m.Status == sagastore.Failed:
		return fmt.Sprintf("its Ask %q, message %s, has died and no OnFailure step takes that (%s)", m.Step, m.ID, m.Error)
	default:
		return fmt.Sprintf("its Ask %q, message %s, has had no answer within MaxWait", m.Step, m.ID)
	}
}

func (r *Runner[S]) prune(ctx context.Context) error {
	idleBefore := r.now() - r.config.Retain.Milliseconds()
	for {
		keys, err := r.store.Prunable(ctx, idleBefore)
		if err != nil || len(keys) == 0 {
			return err
		}
		var pruned int
		err = r.manager.Run(ctx, r.readCommitted(), func(ctx context.Context) (err error) {
			pruned, err = r.store.Prune(ctx, idleBefore, keys)
			return err
		})
		if err != nil || pruned < len(keys) { // another process has the rest
			return err
		}
	}
}

// readCommitted is the isolation of the runner's own transactions, at which they fail no step.
func (r *Runner[S]) readCommitted() sql.IsolationLevel {
	if r.manager.Dialect().SingleWriter {
		return sql.LevelDefault
	}
	return sql.LevelReadCommitted
}
