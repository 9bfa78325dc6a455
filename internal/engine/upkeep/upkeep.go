package upkeep

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/eilbote/eilbote/internal/engine/catalog"
	"github.com/eilbote/eilbote/internal/engine/commit"
	"github.com/eilbote/eilbote/internal/engine/outbox"
	"github.com/eilbote/eilbote/internal/store"
	"github.com/eilbote/eilbote/internal/task"
)

// Upkeep is one client's share of the background work on its brokers.
type Upkeep struct {
	catalog    *catalog.Catalog
	committer  *commit.Committer
	relays     *outbox.Relays
	presence   Presence
	heartbeats map[*catalog.Broker]*heartbeat // fixed from the start

	mu          sync.Mutex
	maintainers map[partitionKey]*Maintainer
}

type partitionKey struct {
	broker      *catalog.Broker
	destination string
	partition   int
}

// A Presence returns what a heartbeat publishes, given a broker and the client's ID there: the
// client's presence, and who has listened since the last call.
type Presence func(b *catalog.Broker, id string) (string, []store.Listener)

// NewUpkeep returns upkeep that observes the committer, and has yet to be started.
func NewUpkeep(c *catalog.Catalog, committer *commit.Committer, relays *outbox.Relays, presence Presence) *Upkeep {
	u := &Upkeep{
		catalog: c, committer: committer, relays: relays, presence: presence,
		heartbeats: map[*catalog.Broker]*heartbeat{}, maintainers: map[partitionKey]*Maintainer{},
	}
	for _, b := range c.Brokers() {
		u.heartbeats[b] = &heartbeat{upkeep: u, broker: b, name: catalog.NewName()}
	}
	committer.Observe(u)
	return u
}

// Start makes the client known to its brokers, reads their clocks, and starts the heartbeats.
func (u *Upkeep) Start(ctx context.Context) error {
	for _, b := range u.catalog.Brokers() {
		h := u.heartbeats[b]
		if err := b.Retry(ctx, h.register); err != nil {
			return catalog.Named(b.Name, err)
		}
		h.started.Store(true)
		u.catalog.Tasks.Go(h.run)
	}
	return nil
}

// ClientName is the name under which the client is registered with a broker.
func (u *Upkeep) ClientName(b *catalog.Broker) string { return u.heartbeats[b].name }

// Maintain returns the maintainer of a partition, and starts it if need be.
func (u *Upkeep) Maintain(d *catalog.Destination, partition int) *Maintainer {
	key := partitionKey{d.Broker, d.Name, partition}
	u.mu.Lock()
	defer u.mu.Unlock()
	m := u.maintainers[key]
	if m == nil {
		m = &Maintainer{
			upkeep: u, broker: d.Broker, destination: d, partition: partition, shard: d.Broker.Store.Shard(d.Name, partition),
			wake: task.NewSignal(), leases: map[Lease]struct{}{}, dueIn: map[string]int64{},
		}
		u.maintainers[key] = m
		u.catalog.Tasks.Go(m.run)
	}
	m.used.Store(true)
	return m
}

func (u *Upkeep) allMaintainers() []*Maintainer {
	u.mu.Lock()
	defer u.mu.Unlock()
	return slices.Collect(maps.Values(u.maintainers))
}

// Committed implements commit.Observer. It makes a sender maintain the partitions that
// it writes to, so delays, expiry and forwarding work even where nobody consumes.
func (u *Upkeep) Committed(e *commit.Event) {
	var last *catalog.Partition
	var m *Maintainer
	for i := range e.Puts {
		put := &e.Puts[i]
		if put.Partition == nil || put.Partition.Destination.Temporary {
			continue // its owner looks after a temporary destination
		}
		if put.Partition != last {
			last, m = put.Partition, u.Maintain(put.Partition.Destination, put.Partition.Index)
		}
		m.Expect(put.Due)
		m.Expect(roundExpiry(put.Marks.Expires))
	}
	for _, o := range e.Outboxed {
		u.Maintain(o.Partition.Destination, o.Partition.Index).Forward(o.Target)
	}
}

// Synchronize reads the brokers' clocks and namespaces at once, and asks every maintainer for
// a step. A test that moves a clock needs that.
func (u *Upkeep) Synchronize(ctx context.Context) error {
	for _, h := range u.heartbeats {
		if err := h.register(ctx); err != nil {
			return err
		}
	}
	for _, m := range u.allMaintainers() {
		m.Expect(store.AtOnce)
	}
	return nil
}

// Leave waits for the commits in flight and for what they left to forward, and then
// takes the client off its brokers. It does so as far as ctx and the brokers allow.
func (u *Upkeep) Leave(ctx context.Context) {
	for _, b := range u.catalog.Brokers() {
		b.AwaitUnlessDown(ctx, func() bool { return u.committer.IsIdle(b) })
		u.awaitRelays(ctx, b)
	}
	for _, h := range u.heartbeats {
		h.leave(ctx)
	}
}

func (u *Upkeep) awaitRelays(ctx context.Context, b *catalog.Broker) {
	ctx, cancel := context.WithTimeout(ctx, catalog.CloseTimeout)
	defer cancel()
	for _, m := range u.allMaintainers() {
		if r := m.relay.Load(); r != nil && m.broker == b && !b.IsDown() {
			r.Wait(ctx)
		}
	}
}
