package engine

import (
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/eilbote/eilbote/internal/backoff"
	"github.com/eilbote/eilbote/internal/store"
)

// A call ends with the job that takes it past one of these.
const (
	callUnits  = 1000
	callCopies = 2000
	callBytes  = 4 << 20
)

const (
	pipeIdle = time.Minute
	// busyPipe is the number of sends from which a second pipe pays: Redis runs one
	// call while the senders of the other prepare their next messages.
	busyPipe = 32
)

// On a cluster each shard has its own pipes. Sends and settles have one each, so
// that neither waits for the other.
type pipeKey struct {
	shard   store.Shard
	settles bool
	second  bool // takes sends while the first is busy
}

// A pipe has one call in flight. A call is whatever was queued during the one
// before, so batches grow with the load and no timer delays a lone message.
type pipe struct {
	link  *link
	key   pipeKey
	wake  signal
	load  atomic.Int32 // jobs that are not finished
	queue []*job       // guarded by link.pipesMu

	sender  store.Sender
	call    store.Call
	routed  []routed // the puts of the call
	batch   []*job
	idle    *time.Timer
	crowded bool // the last call had several jobs
	lastErr error
}

func newPipe(l *link, key pipeKey) *pipe {
	return &pipe{link: l, key: key, wake: newSignal(), sender: store.Sender{Shard: key.shard, Name: newName()}}
}

func (p *pipe) run() {
	p.idle = time.NewTimer(pipeIdle)
	defer p.idle.Stop()
	var jobs []*job
	var retry backoff.Retry
	for {
		var open bool
		if jobs, open = p.collect(jobs); !open {
			break
		}
		rest, err := p.flush(jobs)
		clear(jobs[copy(jobs, rest):])
		if jobs = jobs[:len(rest)]; err == nil {
			retry.Failures = 0
			continue
		}
		if p.lastErr = err; !errors.Is(err, store.ErrStale) || retry.Failures > 2 {
			retry.Wait(p.link.client.ctx)
		} else {
			retry.Failures++
		}
	}
	for _, j := range jobs {
		j.fail(ErrClosed)
		p.link.finish(j)
	}
}

// collect adds the queue to jobs, and waits if that leaves none. It reports false
// when the pipe has ended, because it was idle or the client is closed.
func (p *pipe) collect(jobs []*job) ([]*job, bool) {
	l, ending := p.link, false
	if len(jobs) == 0 {
		select {
		case <-p.wake:
		case <-p.idle.C:
			ending = p.call.Units == 0 // no call since the timer last fired
			p.call = store.Call{}
			p.idle.Reset(pipeIdle)
		case <-l.client.ctx.Done():
		}
	}
	if p.crowded {
		runtime.Gosched() // those whom the last call woke are about to queue again
	}
	l.pipesMu.Lock()
	defer l.pipesMu.Unlock()
	jobs = append(jobs, p.queue...)
	clear(p.queue)
	p.queue = p.queue[:0]
	if l.client.ctx.Err() != nil || (ending && len(jobs) == 0) {
		delete(l.pipes, p.key)
		return jobs, false
	}
	return jobs, true
}

// flush makes one call of the first jobs, and returns those still to be done.
func (p *pipe) flush(jobs []*job) ([]*job, error) {
	if len(jobs) == 0 {
		return nil, nil
	}
	rest, routeErr := p.fill(jobs)
	if len(p.batch) == 0 {
		p.noteFailure(routeErr)
		return rest, routeErr
	}
	p.crowded = len(p.batch) > 1
	outcome, unsure, err := p.commit()
	switch {
	case err == nil && outcome.Late:
		err = errLate
	case err == nil && len(outcome.Stale) > 0:
		p.forget(outcome.Stale)
		err = store.ErrStale
	case err == nil:
		p.conclude(outcome)
		return rest, nil
	}
	var again []*job
	for _, j := range p.batch {
		switch {
		case j.expires.IsZero():
			j.unsure = j.unsure || unsure
			again = append(again, j)
		case unsure:
			j.fail(fmt.Errorf("%w: %w", ErrUnknown, p.link.outage(p.link.client.ctx, err)))
			p.link.finish(j)
		default:
			j.state.Store(queued)
			again = append(again, j)
		}
	}
	return append(again, rest...), err
}

// fill builds the call. It stops early at a job that cannot be routed just now.
func (p *pipe) fill(jobs []*job) (rest []*job, err error) {
	p.call.Reset()
	clear(p.batch)
	clear(p.routed)
	p.batch, p.routed = p.batch[:0], p.routed[:0]
	now := time.Now()
	for i, j := range jobs {
		if p.call.Units >= callUnits || p.call.Copies >= callCopies || p.call.Bytes >= callBytes {
			return jobs[i:], nil
		}
		if p.lastErr != nil && !j.expires.IsZero() && now.After(j.expires) {
			j.fail(fmt.Errorf("the message was not sent: %w", p.link.outage(p.link.client.ctx, p.lastErr)))
			p.link.finish(j)
			continue
		}
		first := len(p.routed)
		err := p.route(j)
		if store.IsPassing(err) {
			p.routed = p.routed[:first]
			return jobs[i:], err
		}
		if err != nil || !j.state.CompareAndSwap(queued, inFlight) && j.state.Load() == abandoned {
			p.routed = p.routed[:first]
			j.fail(err)
			p.link.finish(j)
			continue
		}
		p.encode(j, p.routed[first:])
		p.batch = append(p.batch, j)
	}
	return nil, nil
}

// commit repeats the call for as long as it may have been applied, and its
// deadline has not passed. Unsure means that it is still not known.
func (p *pipe) commit() (outcome store.Outcome, unsure bool, err error) {
	l, window := p.link, patience
	if first := p.batch[0]; !first.expires.IsZero() {
		window = max(time.Until(first.expires), farewell)
	}
	giveUp, deadline := time.Now().Add(window), l.store.Clock.Millis()+window.Milliseconds()
	p.sender.Sequence++
	var retry backoff.Retry
	for {
		outcome, err = l.store.Commit(l.client.ctx, p.sender, deadline, &p.call)
		if p.noteFailure(err); err == nil {
			return outcome, false, nil
		}
		if call, ok := errors.AsType[*store.CallError](err); ok && call.Unwritten && !unsure {
			return outcome, false, err
		}
		if unsure = true; !store.IsPassing(err) || time.Now().After(giveUp) || !retry.Wait(l.client.ctx) {
			return outcome, true, err
		}
	}
}

func (p *pipe) noteFailure(err error) {
	if err != nil && p.link.failingSince.CompareAndSwap(0, time.Now().UnixNano()) {
		p.link.janitor.kick.raise()
		if !store.IsPassing(err) {
			p.link.client.Logger().Error("Redis refuses to commit", "error", err)
		}
	}
}

// conclude hands out the verdicts of a call that Redis has run.
func (p *pipe) conclude(outcome store.Outcome) {
	p.lastErr = nil
	if p.link.failingSince.Load() != 0 {
		p.link.failingSince.Store(0)
	}
	p.wakeKeepers(outcome.Outboxed)
	position, verdicts := 0, outcome.Verdicts
	for _, j := range p.batch {
		for i := range j.units {
			u := &j.units[i]
			if u.err = nil; len(verdicts) > 0 && verdicts[0].Unit == position {
				u.err, verdicts = u.refusal(verdicts[0]), verdicts[1:]
			}
			position++
		}
		p.link.finish(j)
	}
}
