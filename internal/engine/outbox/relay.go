package outbox

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/eilbote/eilbote/internal/backoff"
	"github.com/eilbote/eilbote/internal/engine/catalog"
	"github.com/eilbote/eilbote/internal/task"
)

const (
	// logEvery is how often a target that keeps refusing is logged.
	logEvery = time.Minute
	// mostWait bounds the wait before a target that has refused is tried again.
	mostWait = time.Second
)

// A Relay moves the records of one outbox to their targets, each exactly once. Each
// target has its own worker, so one that is down or full holds up only its own
// messages. Any number of relays may serve one outbox at once.
type Relay struct {
	relays *Relays
	broker *catalog.Broker // the names of the targets are relative to it
	outbox Outbox
	polls  bool // it looks for records of which nobody told it
	log    *slog.Logger
	tasks  *task.Group
	hurry  task.Signal
	seen   atomic.Pointer[survey] // the last one

	failedSurveys int // in a row
	oversized     oversized
	reads         semaphore
	retries       semaphore

	mu      sync.Mutex
	workers map[string]*worker // by target
	audited map[string]bool    // by shard and target
	since   time.Time          // when audited was emptied
}

// A worker drains the records of one target.
type worker struct {
	again bool  // it was woken during its last move
	err   error // of its last move
}

// Outbox is what the relay serves.
func (rel *Relay) Outbox() Outbox { return rel.outbox }

// Broker is the broker that the names of the outbox's targets are relative to.
func (rel *Relay) Broker() *catalog.Broker { return rel.broker }

// Wake says that records for a target have been committed.
func (rel *Relay) Wake(target string) {
	rel.mu.Lock()
	defer rel.mu.Unlock()
	if w := rel.workers[target]; w != nil {
		w.again = true
		return
	}
	w := new(worker)
	started := rel.tasks.Go(func() { rel.drain(target, w) })
	if started {
		rel.workers[target] = w
	}
}

// Hurry makes the relay look more often for a while. It is for records that may be
// committed soon by someone who will not call Wake.
func (rel *Relay) Hurry() { rel.hurry.Raise() }

// Flush looks for records, and moves what it can within a short time.
func (rel *Relay) Flush(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, catalog.CloseTimeout)
	defer cancel()
	backlogs, err := rel.outbox.Backlogs(ctx)
	if err != nil || rel.broker.Health.Get() != nil {
		return
	}
	for _, b := range backlogs {
		rel.Wake(b.Target)
	}
	rel.Wait(ctx)
}

// Wait returns when each target that was woken has taken its records or refused one,
// or when ctx ends.
func (rel *Relay) Wait(ctx context.Context) {
	for rel.isMoving() && backoff.Sleep(ctx, time.Millisecond) {
		continue
	}
}

// Stop ends the relay. What it has not moved stays in the outbox.
func (rel *Relay) Stop() {
	<-rel.tasks.Stop()
	rel.publish(&survey{})
	rel.broker.Catalog.Alerts.Clear(relayAlert, rel.subject())
	rel.relays.remove(rel)
}

// isMoving reports whether any worker is busy and has not been refused.
func (rel *Relay) isMoving() bool {
	rel.mu.Lock()
	defer rel.mu.Unlock()
	for _, w := range rel.workers {
		if w.err == nil {
			return true
		}
	}
	return false
}

func (rel *Relay) isIdle() bool {
	rel.mu.Lock()
	defer rel.mu.Unlock()
	return len(rel.workers) == 0
}

func (rel *Relay) subject() string { return "outbox " + rel.outbox.Name() }

// drain moves a target's records until there are none.
func (rel *Relay) drain(target string, w *worker) {
	var failures, unpaced int
	var logged time.Time
	for {
		try := rel.move
		if failures > unpaced {
			try = rel.retry
		}
		moved, err := try(rel.tasks.Context(), target)
		if rel.tasks.Context().Err() != nil {
			return
		}
		if err == nil && !logged.IsZero() && moved == 0 {
			rel.log.Info("the outbox has caught up", "target", target)
			logged = time.Time{}
		}
		done := rel.noteMove(target, w, moved, err)
		if done {
			return
		}
		if err == nil || moved > 0 {
			failures, unpaced = 0, quickRetries
		}
		if err != nil {
			failures++
			if time.Since(logged) > logEvery {
				logged = time.Now()
				rel.log.Warn("messages wait in the outbox, and go out when their target takes them", "target", target, "error", err)
			}
			backoff.Sleep(rel.tasks.Context(), backoff.Delay(failures, 10*time.Millisecond, mostWait))
		}
	}
}

// noteMove records how a move went, and reports whether the worker has ended: it found
// nothing, and was not woken meanwhile.
func (rel *Relay) noteMove(target string, w *worker, moved int, err error) bool {
	rel.mu.Lock()
	defer rel.mu.Unlock()
	done := err == nil && moved == 0 && !w.again
	w.err, w.again = err, false
	if done {
		delete(rel.workers, target)
	}
	return done
}
