package chaos

import (
	"context"
	"fmt"
	"time"
)

const (
	// patience bounds every wait. What has not moved for so long is stuck.
	patience     = time.Minute
	pollInterval = 50 * time.Millisecond
)

var errImpatient = fmt.Errorf("gave up after %s", patience)

func receive[T any](ctx context.Context, from <-chan T, what string) (T, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, patience, errImpatient)
	defer cancel()
	select {
	case value := <-from:
		return value, nil
	case <-ctx.Done():
		var none T
		return none, fmt.Errorf("wait for %s: %w", what, context.Cause(ctx))
	}
}

func await(ctx context.Context, what string, done func() bool) error {
	ctx, cancel := context.WithTimeoutCause(ctx, patience, errImpatient)
	defer cancel()
	for !done() {
		if !sleep(ctx, pollInterval) {
			return fmt.Errorf("wait for %s: %w", what, context.Cause(ctx))
		}
	}
	return nil
}

// sleep reports whether ctx lasted.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
