package listener

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/eilbote/eilbote/internal/backoff"
	"github.com/eilbote/eilbote/internal/engine/consume"
	"github.com/eilbote/eilbote/internal/engine/excuse"
	"github.com/eilbote/eilbote/internal/wire"
)

const (
	// holdPoll is how often a worker that is held up looks whether it may go on.
	holdPoll = 50 * time.Millisecond
	// aloneTimeout is how long a suspect first waits for other handlers to end.
	aloneTimeout = 3 * time.Second
)

var errCrowded = errors.New("it may be what crashes its process, and other handlers kept it from running alone")

// A worker is one of a listener's goroutines.
type worker struct {
	*listener
	// exit undoes the worker's way through the isolation gate.
	exit atomic.Pointer[func()]
	// pending is what the worker has taken and has yet to run.
	pending parts

	// These save a lone message its allocations. The last two are unused under showsMessages:
	// a handler may keep its message, and an interceptor may call next after it has returned.
	taken    [1]*consume.Delivery
	attempts [1]attempt
	envelope wire.Envelope

	// What the progress watch reads.
	since   atomic.Int64 // when it took its messages, by sinceStart; 0 while it has none
	first   atomic.Pointer[consume.Delivery]
	overrun atomic.Bool // its handler has ignored the timeout, and been given up on
}

func (w *worker) work() {
	stopped := false
	defer func() {
		if !stopped { // a handler has ended this goroutine
			w.container.workers.Go(w.work)
		}
	}()
	for w.awaitClearance() {
		batch, err := w.gather()
		if err != nil {
			break
		}
		w.process(batch)
	}
	stopped = true
}

// awaitClearance holds a worker while the database is out of reach, or an outbox that
// its listener fills is long. It reports false when the container stops.
func (w *worker) awaitClearance() bool {
	c := w.container
	for c.transactions.Ready() != nil || w.backpressure.Holds() {
		if !backoff.Sleep(c.fetching, holdPoll) {
			return false
		}
	}
	return true
}

func (w *worker) gather() ([]*consume.Delivery, error) {
	ctx := w.container.fetching
	if !w.endpoint.batches {
		return w.consumer.Take(ctx, w.taken[:0])
	}
	w.gathering.Lock()
	defer w.gathering.Unlock()
	batch, err := w.consumer.Take(ctx, make([]*consume.Delivery, 0, w.Batch.Size))
	if err != nil || w.Batch.Wait == 0 {
		return batch, err
	}
	w.filling.Store(true)
	defer w.filling.Store(false)
	ctx, cancel := context.WithTimeout(ctx, w.Batch.Wait)
	defer cancel()
	for err == nil && len(batch) < cap(batch) {
		batch, err = w.consumer.Take(ctx, batch)
	}
	return batch, nil
}

// process sees to it that each delivery ends.
func (w *worker) process(batch []*consume.Delivery) {
	started := sinceStart()
	w.first.Store(batch[0])
	w.since.Store(int64(started))
	w.busy.Add(1)
	suspects := false
	defer func() {
		w.releasePending() // left over if a handler has ended this goroutine
		took := sinceStart() - started
		if suspects {
			w.consumer.StopFetchingAhead() // a crash would count against what waits in the buffer
		} else {
			w.consumer.Handled(len(batch), took)
		}
		w.progress.noteReturn(started+took, took, w.overrun.Load())
		w.since.Store(0)
		w.first.Store(nil)
		w.taken[0], w.attempts[0], w.envelope = nil, attempt{}, wire.Envelope{}
		w.overrun.Store(false)
		w.busy.Add(-1)
	}()
	part := batch
	if w.endpoint.batches {
		w.pending.pushFront(w.divide(batch)...)
		part = w.pending.pop()
	}
	for ; part != nil; part = w.pending.pop() {
		if weight := suspicion(part[0]); weight > 0 {
			suspects = true
			w.runSuspects(part, weight)
		} else {
			w.runAmongOthers(part)
		}
	}
}

// releasePending gives back what the worker can no longer run. The parts come back no
// larger than they are, so that the search for a batch's culprit goes on.
func (w *worker) releasePending() {
	for part := w.pending.pop(); part != nil; part = w.pending.pop() {
		if w.endpoint.batches {
			w.sizes.set(part, len(part))
		}
		releaseAll(part)
	}
}

func releaseAll(batch []*consume.Delivery) {
	settlements := make([]consume.Settlement, len(batch))
	for i, d := range batch {
		settlements[i] = d.Release()
	}
	consume.SettleAll(settlements)
}

func (w *worker) runAmongOthers(batch []*consume.Delivery) {
	w.container.gate.enter()
	w.exit.Store(&w.container.leaveGate)
	defer w.exitGate()
	w.run(batch)
}

// exitGate is called when a run ends, and before that if its handler is given up on.
func (w *worker) exitGate() {
	if exit := w.exit.Swap(nil); exit != nil {
		(*exit)()
	}
}

// runSuspects runs as many as there is room for, and keeps the room until Redis knows
// how they fared. The rest come next.
func (w *worker) runSuspects(batch []*consume.Delivery, weight int) {
	gate := w.container.gate
	n, wait := gate.admit(len(batch), weight)
	if n == 0 {
		w.awaitRoom(batch, wait)
		return
	}
	if n < len(batch) {
		w.pending.pushFront(batch[n:])
	}
	exit := func() {
		gate.leave()
		gate.dismiss(n, weight)
	}
	alone := weight == suspectRoom
	if alone {
		exit = func() {
			gate.open()
			gate.dismiss(n, weight)
		}
	} else {
		gate.enter()
	}
	w.exit.Store(&exit)
	defer w.exitGate()
	if alone {
		w.runAlone(batch[0])
	} else {
		w.run(slices.Clone(batch[:n]))
	}
	for _, d := range batch[:n] {
		if d.IsSettled() { // or else it is to run again
			d.AwaitSettled()
		}
	}
}

// awaitRoom has suspects wait in Redis, where a crash does not count against them. A
// listener's only worker waits with them instead, which keeps the messages in order.
func (w *worker) awaitRoom(batch []*consume.Delivery, wait time.Duration) {
	if fetching := w.container.fetching; w.Concurrency == 1 && fetching.Err() == nil {
		backoff.Sleep(fetching, wait)
		w.pending.pushFront(batch)
		return
	}
	for _, d := range batch {
		consume.Settle(d.ReleaseFor(wait))
	}
}

// runAlone waits until no other handler runs, has Redis count a crash against the
// message from then on, and runs it.
func (w *worker) runAlone(d *consume.Delivery) {
	if _, ok := w.screen(d); !ok {
		return
	}
	// The timeout grows with each return, so that slow handlers cannot keep it out for good.
	returns := d.Deliveries() - d.Losses() - d.Attempts()
	isAlone := w.container.gate.close(aloneTimeout << min(max(returns, 0), 10))
	if !isAlone {
		wait, _ := d.Excuse(excuse.Crowded, errCrowded) // it has no limit
		consume.Settle(d.Retry(wait, false))
		return
	}
	err := w.container.fetching.Err()
	if err == nil {
		err = d.RunAlone(d.Context())
	}
	if err != nil {
		consume.Settle(d.Release())
		return
	}
	w.run([]*consume.Delivery{d})
}

// run calls the handler with those deliveries that are fit for it.
func (w *worker) run(batch []*consume.Delivery) {
	attempts, fit := w.attempts[:0], batch[:0]
	if w.showsMessages {
		attempts = make([]attempt, 0, len(batch))
	}
	for _, d := range batch {
		if a, ok := w.screen(d); ok {
			attempts, fit = append(attempts, a), append(fit, d)
		}
	}
	if len(fit) > 0 {
		w.call(fit, attempts)
	}
}

// screen ends a delivery that the handler is not to see.
func (w *worker) screen(d *consume.Delivery) (attempt, bool) {
	if d.IsSettled() {
		return attempt{}, false
	}
	into := &w.envelope
	if w.showsMessages {
		into = new(wire.Envelope)
	} else if into.ID != "" { // the message runs again
		*into = wire.Envelope{}
	}
	m, unfit := w.policy.ScreenInto(d.Context(), into, d, w.inbox)
	if m == nil {
		consume.Settle(unfit)
		return attempt{}, false
	}
	return attempt{message: m, number: d.Attempts() + 1, last: d.IsLastAttempt()}, true
}
