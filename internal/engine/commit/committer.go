package commit

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/eilbote/eilbote/internal/engine/catalog"
	"github.com/eilbote/eilbote/internal/store"
)

// A Committer is one client's way to change what Redis holds. It gathers units from
// all goroutines into calls of the commit script.
type Committer struct {
	catalog   *catalog.Catalog
	brokers   map[*catalog.Broker]*brokerState // fixed from the start
	observers atomic.Pointer[[]Observer]

	mu       sync.Mutex
	batchers map[batcherKey]*batcher
	blocked  map[BlockedSend]int // how many senders wait
}

// brokerState is what a Committer counts for one broker.
type brokerState struct {
	unfinished      atomic.Int64 // requests
	failingBatchers int          // guarded by Committer.mu
}

// NewCommitter returns a committer for the catalog's brokers.
func NewCommitter(cat *catalog.Catalog) *Committer {
	c := &Committer{catalog: cat, brokers: map[*catalog.Broker]*brokerState{}, batchers: map[batcherKey]*batcher{}, blocked: map[BlockedSend]int{}}
	for _, b := range cat.Brokers() {
		c.brokers[b] = new(brokerState)
	}
	c.observers.Store(new([]Observer))
	return c
}

// IsIdle reports whether everything that was submitted for a broker has finished.
func (c *Committer) IsIdle(b *catalog.Broker) bool { return c.brokers[b].unfinished.Load() == 0 }

// Submit commits a unit with these settles, and does not wait. It is repeated through
// any outage. The unit's puts belong to the committer from then on.
func (c *Committer) Submit(u Unit, settles ...store.Settle) {
	r := newRequest()
	r.one[0] = u
	r.one[0].Settles = append(r.oneSettle[:0], settles...)
	r.units = r.one[:]
	c.submit(u.Home, r)
}

// Start is Submit for a caller that may wait for the outcome. The units are of one
// partition, and each is applied or refused by itself.
func (c *Committer) Start(units ...Unit) *Request {
	r := newRequest(units...)
	r.awaited = true
	c.submit(units[0].Home, r)
	return r
}

// Run commits units of one partition, and waits. Each is applied or refused by itself,
// and after a nil return holds its own error. Run gives up after the outage timeout.
func (c *Committer) Run(ctx context.Context, units []Unit) error {
	return c.run(ctx, units[0].Home, newRequest(units...))
}

// RunInOrder is Run, but the units after a refused one fail with ErrSkipped. Past the
// deadline, in milliseconds by Redis's clock, none is applied.
func (c *Committer) RunInOrder(ctx context.Context, units []Unit, deadline int64) error {
	r := newRequest(units...)
	r.ordered, r.deadline = true, deadline
	return c.run(ctx, units[0].Home, r)
}

// run submits a request that expires after the outage timeout, and waits for it.
func (c *Committer) run(ctx context.Context, to *catalog.Partition, r *Request) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	r.awaited, r.expires = true, time.Now().Add(c.catalog.OutageTimeout)
	c.submit(to, r)
	err := r.await(ctx)
	if err != nil || catalog.IsOutage(r.units[len(r.units)-1].Err) {
		to.Destination.Broker.NoteUnreachable(ctx, to.Shard)
	}
	return err
}

// submit queues a request in the batcher that serves a partition.
func (c *Committer) submit(to *catalog.Partition, r *Request) {
	b := to.Destination.Broker
	state := c.brokers[b]
	state.unfinished.Add(1)
	key := batcherKey{broker: b, shard: b.Store.Root(), settles: len(r.units[0].Settles) > 0, ingests: r.cursor != nil}
	if b.Server.IsCluster() {
		key.shard = to.Shard
	}
	c.mu.Lock()
	bt := c.batchers[key]
	if bt != nil && !key.settles && bt.load.Load() >= busyBatcher && !bt.slow.Load() {
		key.second = true
		if other := c.batchers[key]; other == nil || other.load.Load() < bt.load.Load() {
			bt = other
		}
	}
	if bt == nil {
		bt = newBatcher(c, key)
		started := c.catalog.Tasks.Go(bt.run)
		if !started {
			c.mu.Unlock()
			r.fail(catalog.ErrClosed)
			bt.finish(r)
			return
		}
		c.batchers[key] = bt
	}
	wake := bt.enqueue(r)
	c.mu.Unlock()
	if wake {
		bt.wake.Raise()
	}
}
