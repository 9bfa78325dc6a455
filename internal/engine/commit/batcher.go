package commit

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/eilbote/eilbote/internal/backoff"
	"github.com/eilbote/eilbote/internal/engine/catalog"
	"github.com/eilbote/eilbote/internal/store"
	"github.com/eilbote/eilbote/internal/task"
)

// The limits of one call: its units, its copies of messages, and their bytes. The request
// that reaches one of them is the call's last.
const (
	CallUnits  = 1000
	callCopies = 2000
	CallBytes  = 4 << 20
)

// batcherIdle is how long a batcher stays without work before it ends.
const batcherIdle = time.Minute

// A batcherKey says which requests a batcher takes. Sends and settles have one each, so
// that neither waits for the other. On a cluster each shard has its own batchers.
type batcherKey struct {
	broker  *catalog.Broker
	shard   store.Shard
	settles bool
	ingests bool // takes the requests that move a cursor
	second  bool // takes sends while the first is busy
}

// A batcher has one call in flight. A call is whatever was queued during the one
// before, so batches grow with the load and no timer delays a lone message.
type batcher struct {
	committer *Committer
	state     *brokerState
	broker    *catalog.Broker
	key       batcherKey
	wake      task.Signal
	load      atomic.Int32 // requests that are not finished
	slow      atomic.Bool  // see noteCall

	// Guarded by committer.mu.
	queue    []*Request
	urgent   bool // a queued settle is not Patient
	expected int  // the length of the queue at which the batcher stops lingering

	// The rest belongs to the batcher's goroutine.
	sender    store.Sender
	call      store.Call
	routed    []RoutedPut // the puts of the call
	batch     []*Request  // the requests of the call
	event     Event
	idle      *time.Timer
	lingering *time.Timer
	pace      pace
	crowded   bool  // the last call had several requests
	lastErr   error // of the last call, if it failed
	ceiling   ceiling
	failing   time.Time // since when calls have failed while the broker answered
	alerted   bool
	// journaled has the shards whose settles carry their results. Redis tells at the first that does not.
	journaled map[store.Shard]bool
}

func newBatcher(c *Committer, key batcherKey) *batcher {
	return &batcher{
		committer: c, state: c.brokers[key.broker], broker: key.broker, key: key,
		wake: task.NewSignal(), sender: store.Sender{Shard: key.shard, Name: catalog.NewName()},
	}
}

// run makes calls until the batcher is idle or the client is closed.
func (bt *batcher) run() {
	bt.idle, bt.lingering = time.NewTimer(batcherIdle), time.NewTimer(0)
	defer bt.idle.Stop()
	defer bt.endAlert()
	var requests []*Request
	var retry backoff.Retry
	for {
		var open bool
		requests, open = bt.collect(requests)
		if !open {
			break
		}
		rest, err := bt.flush(requests)
		left := copy(requests, rest)
		clear(requests[left:])
		requests = requests[:left]
		if err == nil {
			retry.Failures = 0
			continue
		}
		bt.lastErr = err
		if errors.Is(err, store.ErrStale) && retry.Failures <= 2 {
			retry.Failures++ // routing afresh cures it, so there is no need to wait
		} else {
			retry.Wait(bt.broker.Catalog.Tasks.Context())
		}
	}
	for _, r := range requests {
		r.fail(catalog.ErrClosed)
		bt.finish(r)
	}
}

// collect adds the queue to requests, and waits if that leaves none. It reports false
// when the batcher has ended, because it was idle or the client is closed.
func (bt *batcher) collect(requests []*Request) ([]*Request, bool) {
	b, unused := bt.broker, false
	if len(requests) == 0 {
		select {
		case <-bt.wake:
			bt.linger()
		case <-bt.idle.C:
			unused = bt.call.Units == 0 // no call since the timer last fired
			bt.call = store.Call{}
			bt.idle.Reset(batcherIdle)
		case <-b.Catalog.Tasks.Context().Done():
		}
	}
	if bt.crowded {
		runtime.Gosched() // lets the senders of the last call queue their next requests
	}
	bt.committer.mu.Lock()
	defer bt.committer.mu.Unlock()
	requests = append(requests, bt.queue...)
	clear(bt.queue)
	bt.queue, bt.urgent, bt.expected = bt.queue[:0], false, 0
	if b.Catalog.Tasks.Context().Err() != nil || (unused && len(requests) == 0) {
		delete(bt.committer.batchers, bt.key)
		return requests, false
	}
	return requests, true
}

// flush makes one call of the first requests, and returns those still to be done.
func (bt *batcher) flush(requests []*Request) ([]*Request, error) {
	if len(requests) == 0 {
		return nil, nil
	}
	rest, routeErr := bt.fill(requests)
	if len(bt.batch) == 0 {
		if routeErr != nil {
			bt.noteFailure(routeErr)
		}
		return rest, routeErr
	}
	bt.crowded = len(bt.batch) > 1
	started := time.Now()
	outcome, fate, err := bt.commit()
	switch {
	case err != nil:
	case outcome.Moved:
		bt.loseCursor()
		return rest, nil
	case outcome.Late:
		err = catalog.ErrLate
	case len(outcome.Stale) > 0 || len(outcome.Journaled) > 0:
		bt.forget(outcome.Stale)
		bt.learnJournals(outcome.Journaled)
		err = store.ErrStale
	default:
		bt.noteCall(started)
		return bt.conclude(outcome, rest), nil
	}
	bt.watch(err)
	if fate == rejected || fate == broken {
		return bt.narrow(fate, err, rest)
	}
	return bt.requeue(fate == unknown, err, rest), err
}

// requeue puts the requests of a failed call before the rest. Unsure says that the call
// may have been applied. A consumer's request is repeated even so, because Redis refuses
// a unit whose entries are settled already. Any other request then fails with ErrUnknown.
func (bt *batcher) requeue(unsure bool, cause error, rest []*Request) []*Request {
	var again []*Request
	for _, r := range bt.batch {
		switch {
		case r.expires.IsZero():
			r.unsure = r.unsure || unsure
		case unsure:
			r.fail(fmt.Errorf("%w: %w", catalog.ErrUnknown, bt.broker.Explain(cause)))
			bt.finish(r)
			continue
		case r.next == 0:
			r.state.Store(queued)
		}
		again = append(again, r)
	}
	return append(again, rest...)
}

// fill builds the call. It stops early at a request that cannot be routed just now.
func (bt *batcher) fill(requests []*Request) (rest []*Request, err error) {
	bt.call.Reset()
	clear(bt.batch)
	clear(bt.routed)
	bt.batch, bt.routed = bt.batch[:0], bt.routed[:0]
	now := time.Now()
	room := bt.ceiling.at(now)
	for i, r := range requests {
		if bt.call.Units >= CallUnits || bt.call.Copies >= callCopies || bt.call.Bytes >= CallBytes {
			return requests[i:], nil
		}
		if bt.lastErr != nil && !r.expires.IsZero() && now.After(r.expires) {
			r.fail(fmt.Errorf("the message was not sent: %w", bt.broker.Explain(bt.lastErr)))
			bt.finish(r)
			continue
		}
		first := len(bt.routed)
		err := bt.route(r)
		if store.IsTransient(err) {
			bt.routed = bt.routed[:first]
			return requests[i:], err
		}
		if err == nil {
			admitted := bt.admit(r, first, &room)
			if !admitted {
				return requests[i:], nil
			}
		}
		r.state.CompareAndSwap(queued, inFlight)
		if r.state.Load() == abandoned {
			err = context.Canceled
		}
		if err != nil {
			bt.routed = bt.routed[:first]
			r.fail(err)
			bt.finish(r)
			continue
		}
		bt.encode(r, bt.routed[first:])
		bt.batch = append(bt.batch, r)
		if r.cursor != nil {
			bt.call.Advance = part(r.cursor, r.next, r.end)
		}
		if r.alone || r.end < len(r.units) || r.cursor != nil {
			return requests[i+1:], nil
		}
	}
	return nil, nil
}

// A fate is what is known of a call.
type fate int

const (
	answered  fate = iota // it has an outcome
	unwritten             // the broker was out of reach
	rejected              // it has not run, although the broker answers
	broken                // it has run in part
	unknown               // it may or may not have run
)

// commit makes the call. If no answer comes, it asks what became of the call until
// it learns that, or the deadline has passed.
func (bt *batcher) commit() (store.Outcome, fate, error) {
	b, window := bt.broker, bt.broker.Catalog.OutageTimeout
	if first := bt.batch[0]; !first.expires.IsZero() {
		window = max(time.Until(first.expires), catalog.CloseTimeout)
	}
	giveUp, made := time.Now().Add(window), b.Store.Clock.Millis()
	bt.sender.Sequence++
	outcome, cause := b.Store.Commit(b.Catalog.Tasks.Context(), bt.sender, made+window.Milliseconds(), &bt.call)
	if cause == nil {
		return outcome, answered, nil
	}
	bt.noteFailure(cause)
	if call, ok := errors.AsType[*store.CallError](cause); ok && call.Unwritten {
		return outcome, unwritten, cause
	}
	var retry backoff.Retry
	for {
		outcome, err := b.Store.Recall(b.Catalog.Tasks.Context(), bt.sender, made)
		switch {
		case err == nil && outcome.Late:
			return outcome, rejected, cause
		case err == nil:
			return outcome, answered, nil
		case errors.Is(err, store.ErrBroken):
			return outcome, broken, fmt.Errorf("%w: %s", err, cause.Error())
		}
		bt.watch(err)
		if !store.IsTransient(err) || time.Now().After(giveUp) {
			return outcome, unknown, err
		}
		open := retry.Wait(b.Catalog.Tasks.Context())
		if !open {
			return outcome, unknown, err
		}
	}
}

// noteFailure follows a call that has failed. Only the first of a series is logged.
func (bt *batcher) noteFailure(err error) {
	bt.watch(err)
	first := bt.broker.NoteCommitFailed()
	if first && !store.IsTransient(err) {
		bt.broker.Catalog.Logger.Error("Redis refuses to commit", "error", err)
	}
}

// noteProgress follows a call that has shown that commits work.
func (bt *batcher) noteProgress() {
	bt.lastErr = nil
	bt.endAlert()
	bt.broker.NoteCommitsWork()
}
