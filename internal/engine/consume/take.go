package consume

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/eilbote/eilbote/internal/engine/catalog"
	"github.com/eilbote/eilbote/internal/engine/prefetch"
	"github.com/eilbote/eilbote/internal/store"
	"github.com/eilbote/eilbote/internal/task"
)

const (
	// staleAfter is how long a delivery may wait for a taker before it goes back.
	staleAfter = 250 * time.Millisecond
	// mostUnsettled stops a listener that outruns its acknowledgements.
	mostUnsettled = 4 * prefetch.Most
)

// Next waits for a delivery. It fails with ErrClosed or ctx's error.
func (c *Consumer) Next(ctx context.Context) (*Delivery, error) {
	var one [1]*Delivery
	taken, err := c.Take(ctx, one[:0])
	if err != nil {
		return nil, err
	}
	return taken[0], nil
}

// Take waits for at least one delivery, and appends as many as there are and
// the capacity of into allows.
func (c *Consumer) Take(ctx context.Context, into []*Delivery) ([]*Delivery, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	want := cap(into) - len(into)
	for {
		if c.fetching.Err() != nil {
			return into, catalog.ErrClosed
		}
		if err := ctx.Err(); err != nil {
			c.passOn()
			return into, err
		}
		if c.buffer.Len() > 0 {
			for len(into) < cap(into) && c.buffer.Len() > 0 {
				into = append(into, c.buffer.Pop())
			}
			c.passOn()
			return into, nil
		}
		c.await(ctx, want)
	}
}

var spareSignals = sync.Pool{New: func() any { return task.NewSignal() }}

// await lets go of c.mu while a taker waits.
func (c *Consumer) await(ctx context.Context, want int) {
	wake, _ := spareSignals.Get().(task.Signal)
	c.waiting, c.takers = c.waiting+want, append(c.takers, wake)
	if len(c.turns) > 0 && c.demand() > 0 {
		c.changed.Broadcast()
	}
	c.mu.Unlock()
	select {
	case <-wake:
	case <-ctx.Done():
	case <-c.fetching.Done():
	}
	c.mu.Lock()
	c.waiting -= want
	if c.woken == wake {
		c.woken = nil
	} else {
		c.takers = slices.DeleteFunc(c.takers, func(s task.Signal) bool { return s == wake })
	}
	spareSignals.Put(wake) // if it is still raised, its next user looks once too often
}

// Poll returns a delivery, or ErrNoMessage once every partition has been found
// to have none.
func (c *Consumer) Poll(ctx context.Context) (*Delivery, error) {
	defer context.AfterFunc(ctx, c.notify)()
	c.mu.Lock()
	c.polls++
	c.waiting++
	poll, readers := c.polls, c.readers
	c.changed.Broadcast()
	c.mu.Unlock()
	for _, r := range readers {
		r.interrupt(ctx)
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	defer func() {
		c.waiting--
		c.passOn()
	}()
	for started := time.Now(); ; c.changed.Wait() {
		if c.fetching.Err() != nil {
			return nil, catalog.ErrClosed
		}
		if c.buffer.Len() > 0 {
			return c.buffer.Pop(), nil
		}
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		none := true
		for _, r := range c.readers {
			if err := r.health.Get(); err != nil && time.Since(started) > c.catalog.OutageTimeout {
				return nil, c.target.Broker.Outage(ctx, err)
			}
			none = none && (r.polled >= poll || r.standing != nil)
		}
		if none {
			return nil, catalog.ErrNoMessage
		}
	}
}

func (c *Consumer) notify() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.changed.Broadcast()
}

// passOn wakes one taker if the buffer has something for it, and that taker wakes the
// next. The last to wait goes first, so that fast handlers keep few goroutines busy.
// It also wakes the readers if there is demand. It is called with c.mu held.
func (c *Consumer) passOn() {
	switch {
	case c.buffer.Len() > 0 && c.waiting > 0:
		if last := len(c.takers) - 1; last >= 0 && c.woken == nil {
			c.woken, c.takers = c.takers[last], c.takers[:last]
			c.woken.Raise()
		}
	case c.buffer.Len() > 0 && c.Workers == 0:
		c.returnBufferLocked()
	}
	if len(c.turns) > 0 && c.demand() > 0 {
		c.changed.Broadcast()
	}
}

// Handled tells the consumer how long a taker took over some deliveries.
func (c *Consumer) Handled(deliveries int, took time.Duration) { c.pace.Note(deliveries, took) }

// StopFetchingAhead makes the consumer's takers prove again that they are fast.
func (c *Consumer) StopFetchingAhead() {
	c.pace.Reset()
	c.returnBuffer()
}

// IsLimited reports whether a rate or a global concurrency was in force at the last fetch.
func (c *Consumer) IsLimited() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.gated
}

// ahead is how many deliveries to fetch beyond those that takers wait for.
func (c *Consumer) ahead() int {
	if c.gated {
		return 0
	}
	return c.pace.Ahead(c.Workers)
}

// demand is how many deliveries to fetch now. It is called with c.mu held.
func (c *Consumer) demand() int {
	ahead := c.ahead()
	switch {
	case c.returning > 0, c.buffer.Len() > c.waiting+ahead/2:
		return 0
	case c.Workers > 0 && c.held > mostUnsettled+c.waiting+c.Workers:
		return 0
	default:
		return c.waiting + ahead - c.buffer.Len() - c.reserved
	}
}

// accept puts what a partition reader fetched into the buffer.
func (c *Consumer) accept(m *member, fetch *store.Fetch, reserved int) {
	deliveries, now := make([]Delivery, len(fetch.Entries)), time.Now()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.reserved -= reserved
	if fetch.Gate == store.Paused || (fetch.Gate != store.Open && !c.gated) {
		c.returnBufferLocked() // what was fetched before the gate closed
	}
	c.gated = fetch.Gate != store.Open
	c.paused.Store(fetch.Gate == store.Paused)
	for i := range deliveries {
		d := &deliveries[i]
		c.serial++
		d.entry, d.member, d.serial, d.fetched, d.limited = fetch.Entries[i], m, c.serial, now, c.gated
		m.hold(d)
		c.buffer.Push(d, d.entry.Priority, d.entry.Returned)
	}
	if c.gated && reserved == 0 && len(deliveries) > 0 {
		c.returnBufferLocked() // a direct read, which reserves nothing, got past the gate
	}
	c.passOn()
	if c.buffer.Len() > 0 && c.staleness == nil {
		c.staleness = time.AfterFunc(staleAfter, c.returnStale)
	}
	c.changed.Broadcast()
}

// returnStale lets other processes have what this one turned out too slow for.
func (c *Consumer) returnStale() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.buffer.Len() > 0 {
		left := staleAfter
		for d := range c.buffer.Heads() {
			left = min(left, staleAfter-time.Since(d.fetched))
		}
		if left > 0 {
			c.staleness.Reset(left)
			return
		}
		c.pace.Reset()
		if slices.ContainsFunc(c.readers, func(r *partitionReader) bool { return r.expecting }) {
			c.staleness.Reset(staleAfter / 10) // what that fetch brings would pass what goes back now
			return
		}
		c.returnBufferLocked()
	}
	c.staleness = nil
}

func (c *Consumer) returnBuffer() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.returnBufferLocked()
}

func (c *Consumer) returnBufferLocked() {
	var unseen []*Delivery
	for c.buffer.Len() > 0 {
		d := c.buffer.Pop()
		d.returning = true
		unseen = append(unseen, d)
	}
	c.returning += len(unseen)
	if len(unseen) > 0 {
		go giveBack(unseen, (*Delivery).Release) // Close waits until they are settled
	}
}

// forget drops a delivery on which Redis has ruled.
func (c *Consumer) forget(d *Delivery) {
	c.mu.Lock()
	defer c.mu.Unlock()
	d.member.drop(d)
	if d.returning {
		c.returning--
	}
	if len(c.turns) > 0 && c.demand() > 0 {
		c.changed.Broadcast()
	}
}
