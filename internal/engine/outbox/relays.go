package outbox

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/eilbote/eilbote/internal/engine/catalog"
	"github.com/eilbote/eilbote/internal/engine/commit"
	"github.com/eilbote/eilbote/internal/task"
)

// Relays is the running relays of one client.
type Relays struct {
	committer *commit.Committer
	peerWaits func(context.Context) []Wait
	long      atomic.Int32 // how many of the outboxes are long

	mu            sync.Mutex
	running       map[*Relay]struct{}
	backpressures map[*Backpressure]struct{}
}

// NewRelays returns an empty set. The function peerWaits reads what the listeners of all
// processes wait for.
func NewRelays(committer *commit.Committer, peerWaits func(context.Context) []Wait) *Relays {
	return &Relays{committer: committer, peerWaits: peerWaits, running: map[*Relay]struct{}{}, backpressures: map[*Backpressure]struct{}{}}
}

// StartSQL starts relaying an outbox that others may write to without telling. Its
// targets are named as on the given broker.
func (rs *Relays) StartSQL(b *catalog.Broker, outbox Outbox) *Relay { return rs.start(b, outbox, true) }

// StartRedis starts relaying the outbox beside a partition.
func (rs *Relays) StartRedis(d *catalog.Destination, partition int) *Relay {
	return rs.start(d.Broker, redisOutbox{broker: d.Broker, destination: d, partition: partition, shard: d.Broker.Store.Shard(d.Name, partition)}, false)
}

func (rs *Relays) start(b *catalog.Broker, outbox Outbox, polls bool) *Relay {
	rel := &Relay{
		relays: rs, broker: b, outbox: outbox, polls: polls, log: b.Catalog.Logger.With("outbox", outbox.Name()),
		tasks: task.NewGroup(), hurry: task.NewSignal(), workers: map[string]*worker{},
		reads: make(semaphore, mostReads), retries: make(semaphore, 1),
	}
	rel.seen.Store(&survey{})
	rs.mu.Lock()
	rs.running[rel] = struct{}{}
	rs.mu.Unlock()
	rel.tasks.Go(rel.poll)
	return rel
}

func (rs *Relays) remove(rel *Relay) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	delete(rs.running, rel)
}

// All returns the running relays.
func (rs *Relays) All() []*Relay {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	return slices.Collect(maps.Keys(rs.running))
}
