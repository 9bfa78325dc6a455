package commit

import (
	"time"

	"github.com/eilbote/eilbote/internal/store"
)

// This file decides when a batcher waits for more requests. It never does so for a lone message.

const (
	// busyBatcher is the number of sends from which calls are worth arranging.
	busyBatcher = 32
	// patience is how long acknowledgements that nothing waits for are gathered, while they keep coming.
	patience = 2 * time.Millisecond
	// About what Redis works on each copy of a message in a call, and on each of its bytes.
	copyWork, byteWork = 5 * time.Microsecond, time.Nanosecond
)

// A pace is what a batcher has learnt from its calls.
type pace struct {
	ended    time.Time     // the last call
	took     time.Duration // the last call
	load     int           // the unfinished requests when it ended
	slowness float64       // an average of how often crowded calls were slow
}

// noteCall follows a call that Redis has answered, before its requests are finished.
//
// A call is slow if most of its time is not work, but a sync to disk or the network. Slow calls
// should be few, so the senders share one. Quick calls overlap instead: with a second batcher,
// Redis runs one call while the senders of the other prepare their next messages.
func (bt *batcher) noteCall(started time.Time) {
	p := &bt.pace
	p.ended, p.load = time.Now(), int(bt.load.Load())
	p.took = p.ended.Sub(started)
	if bt.key.settles || p.load < busyBatcher/2 {
		return
	}
	units := p.load
	if !bt.slow.Load() {
		units *= 2 // it may have waited for the other batcher's call
	}
	p.slowness *= 0.9
	if p.took > work(&bt.call, units)*5/3 {
		p.slowness += 0.1
	}
	bt.slow.Store(p.slowness > 0.5)
}

// work is about what a call like this one would take with so many units.
func work(c *store.Call, units int) time.Duration {
	return (time.Duration(c.Copies)*copyWork + time.Duration(c.Bytes)*byteWork) * time.Duration(units) / time.Duration(c.Units)
}

// linger gives more requests the time to join the next call, if that pays.
func (bt *batcher) linger() {
	p := &bt.pace
	want, most := CallUnits/2, patience
	if !bt.key.settles {
		if !bt.slow.Load() || p.load < busyBatcher/2 {
			return
		}
		want, most = p.load, min(p.took/2, patience) // for the senders of the last call
	}
	left := most - time.Since(p.ended)
	for left > 0 && bt.expect(want) {
		bt.lingering.Reset(left)
		select {
		case <-bt.wake:
		case <-bt.lingering.C:
		}
		left = most - time.Since(p.ended)
	}
}

// expect has the batcher woken once so many requests are queued, or an urgent one. It
// reports false if that is the case already.
func (bt *batcher) expect(want int) bool {
	bt.committer.mu.Lock()
	defer bt.committer.mu.Unlock()
	bt.expected = want
	return len(bt.queue) < want && !bt.urgent
}

// enqueue is called with committer.mu held. It reports whether the batcher is to be woken.
func (bt *batcher) enqueue(r *Request) bool {
	bt.load.Add(1)
	bt.queue = append(bt.queue, r)
	if bt.key.settles && !bt.urgent && (r.awaited || !r.units[0].Patient) {
		bt.urgent = true
		return true
	}
	return len(bt.queue) == 1 || len(bt.queue) == bt.expected
}
