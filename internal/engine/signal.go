package engine

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/eilbote/eilbote/internal/store"
)

// A signal wakes one goroutine, now or when it next listens.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// wait returns after d, when the signal is raised, or when ctx ends.
func (s signal) wait(ctx context.Context, d time.Duration) {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-s:
	case <-timer.C:
	case <-ctx.Done():
	}
}

// health is the last error of a loop, or nil.
type health struct{ err atomic.Pointer[error] }

func (h *health) get() error {
	if err := h.err.Load(); err != nil {
		return *err
	}
	return nil
}

// set reports whether the loop went from well to failing, or back.
func (h *health) set(err error) (changed bool) {
	if err == nil {
		return h.err.Swap(nil) != nil
	}
	return h.err.Swap(&err) == nil
}

// contact tracks for how long a loop has been reaching Redis without a break.
// After a break every lease looks lapsed, so others get a whole lease to renew
// theirs before this loop may sweep them.
type contact struct {
	lease       time.Duration
	since, last time.Time
}

func (c *contact) note(started time.Time, err error) {
	now := time.Now()
	if err != nil {
		c.since = time.Time{}
	} else if c.since.IsZero() || now.Sub(started) > c.lease/3 || now.Sub(c.last) > c.lease*2/3 {
		c.since = now
	}
	c.last = now
}

// sweepUntil is the deadline of a sweep, or 0 for none. A call that Redis runs
// later than that has sat out a break itself.
func (c *contact) sweepUntil(clock *store.Clock) int64 {
	if c.since.IsZero() || time.Since(c.since) < c.lease || time.Since(c.last) > c.lease*2/3 {
		return 0
	}
	return clock.Millis() + (c.lease / 3).Milliseconds()
}
