package commit

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/eilbote/eilbote/internal/store"
	"github.com/eilbote/eilbote/internal/task"
)

// pacedBatcher returns a batcher that has just made many calls of so many small messages, which each took so long.
func pacedBatcher(settles bool, units int, took time.Duration) *batcher {
	bt := &batcher{committer: new(Committer), key: batcherKey{settles: settles}, wake: task.NewSignal(), lingering: time.NewTimer(0)}
	bt.call = store.Call{Units: units, Copies: units, Bytes: 300 * units}
	bt.load.Store(int32(units))
	for range 20 {
		bt.noteCall(time.Now().Add(-took))
	}
	return bt
}

// lingers queues a unit every 10 µs, n times, and returns how long the batcher waits after the first.
func (bt *batcher) lingers(n int, unit func(i int) Unit) time.Duration {
	queue := func(i int) {
		bt.committer.mu.Lock()
		defer bt.committer.mu.Unlock()
		if bt.enqueue(&Request{units: []Unit{unit(i)}}) {
			bt.wake.Raise()
		}
	}
	queue(0)
	started, took := time.Now(), make(chan time.Duration, 1)
	go func() {
		bt.linger()
		took <- time.Since(started)
	}()
	for i := 1; i < n; i++ {
		time.Sleep(10 * time.Microsecond)
		queue(i)
	}
	return <-took
}

func TestSendersShareACallOnlyWhileCallsAreSlow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const sync = 3 * time.Millisecond
		send := func(int) Unit { return Unit{} }
		require.Zero(t, pacedBatcher(false, 64, 400*time.Microsecond).lingers(64, send), "quick calls")
		require.Zero(t, pacedBatcher(false, 1, sync).lingers(1, send), "a lone sender")
		require.Equal(t, 630*time.Microsecond, pacedBatcher(false, 64, sync).lingers(64, send), "until all are back")
		require.Equal(t, sync/2, pacedBatcher(false, 64, sync).lingers(63, send), "one does not come back")
	})
}

func TestOnlyPatientSettlesAreGathered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		patient := func(int) Unit { return Unit{Patient: true} }
		require.Equal(t, patience, pacedBatcher(true, 1, 0).lingers(5, patient))
		require.Equal(t, 30*time.Microsecond, pacedBatcher(true, 1, 0).lingers(5, func(i int) Unit { return Unit{Patient: i != 3} }))

		rested := pacedBatcher(true, 1, 0)
		time.Sleep(patience)
		require.Zero(t, rested.lingers(1, patient), "a lone one")
	})
}
