package outbox

import (
	"context"
	"sync"
	"time"

	"github.com/eilbote/eilbote/internal/store"
)

// However many targets an outbox has, its relay spares the database.
const (
	// mostReads is how many reads run at once.
	mostReads = 8
	// retryGap is the least time between two tries of targets that keep refusing.
	retryGap = 20 * time.Millisecond
	// quickRetries is how many tries a target gets outside that pace after it has taken a record.
	quickRetries = 7
)

// A semaphore has as many places as its capacity, and hands them out in order of arrival.
type semaphore chan struct{}

func (s semaphore) acquire(ctx context.Context) error {
	select {
	case s <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s semaphore) release() { <-s }

// retry is move for a target that keeps refusing. Such targets take turns. A turn lasts for
// retryGap, or until its move succeeds, so all catch up quickly after an outage.
func (rel *Relay) retry(ctx context.Context, target string) (int, error) {
	if err := rel.retries.acquire(ctx); err != nil {
		return 0, err
	}
	endTurn := sync.OnceFunc(rel.retries.release)
	time.AfterFunc(retryGap, endTurn)
	moved, err := rel.move(ctx, target)
	if err == nil {
		endTurn()
	}
	return moved, err
}

// knownOutage returns an error if the heartbeat has found a target's broker out of reach. On a
// cluster the heartbeat speaks for one shard only, so the target has to be tried.
func (rel *Relay) knownOutage(target string) error {
	t, err := rel.broker.ParseTarget(target)
	if err != nil || t.Broker.Server.IsCluster() {
		return nil //nolint:nilerr // unpack reports a bad name
	}
	if cause := t.Broker.Health.Get(); store.IsTransient(cause) {
		return t.Broker.Unreachable(cause)
	}
	return nil
}
