// Package backoff paces loops that try again.
package backoff

import (
	"context"
	"math/rand/v2"
	"time"
)

// Delay is the wait after the given failure, counted from 1. It doubles each
// time up to most, and jitter adds up to a fifth within that bound.
func Delay(failure int, first, most time.Duration) time.Duration {
	d := first
	for ; failure > 1 && d < most; failure-- {
		d = min(d, most/2+1) * 2
	}
	return min(most, d+rand.N(d/5+1))
}

// Sleep waits for d and reports whether ctx outlasted it.
func Sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}

// A Retry counts the failures of a loop that talks to a server. Its zero value
// has had none.
type Retry struct{ Failures int }

// Next counts a failure and returns the wait after it.
func (r *Retry) Next() time.Duration {
	r.Failures++
	return Delay(r.Failures, 10*time.Millisecond, 300*time.Millisecond)
}

// Wait counts a failure, sleeps, and reports whether ctx outlasted the sleep.
func (r *Retry) Wait(ctx context.Context) bool { return Sleep(ctx, r.Next()) }
