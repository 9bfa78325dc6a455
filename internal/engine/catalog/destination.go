package catalog

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/eilbote/eilbote/internal/address"
	"github.com/eilbote/eilbote/internal/store"
)

// A Destination caches what Redis holds about a physical destination.
type Destination struct {
	Broker    *Broker
	Name      string
	Temporary bool
	binding   *Binding // nil if the configuration does not mention it

	asQueue, asTopic string // what Target.String returns

	partitions atomic.Pointer[[]*Partition] // by index, nil if not loaded; copied on write
	used       atomic.Bool                  // since the last Broker.EvictUnused
	sentTo     atomic.Bool
	recreated  atomic.Int64

	loading    chan struct{} // a lock that a context can give up on; it guards the fields below
	configured bool          // the binding has been written to Redis
	listed     bool          // the name is in the namespace's directory
}

func newDestination(b *Broker, name string) *Destination {
	d := &Destination{Broker: b, Name: name, binding: b.bindings[name], Temporary: address.IsTemporary(name), loading: make(chan struct{}, 1)}
	d.asQueue, d.asTopic = address.Kind(false)+":"+name, address.Kind(true)+":"+name
	d.partitions.Store(new([]*Partition))
	return d
}

// LastSeen returns a partition from the cache, even if it is stale, or nil.
func (d *Destination) LastSeen(index int) *Partition {
	if partitions := *d.partitions.Load(); index < len(partitions) {
		return partitions[index]
	}
	return nil
}

// Root returns the first partition, which says how many there are. A missing
// destination is created with the given kind. One of the other kind is an error,
// unless configuration has set its kind.
func (d *Destination) Root(ctx context.Context, topic bool) (*Partition, error) {
	p := d.LastSeen(0)
	if p != nil && !p.stale.Load() && p.accepts(topic) {
		return p, nil
	}
	if p != nil {
		p.stale.Store(true)
	}
	p, err := d.load(ctx, 0, topic)
	if err == nil && !p.accepts(topic) {
		return nil, WrongKind(d.Name, p.Topic)
	}
	return p, err
}

// AwaitRoot is like Root, but waits through an outage as Broker.Retry does.
func (d *Destination) AwaitRoot(ctx context.Context, topic bool) (p *Partition, err error) {
	p = d.LastSeen(0)
	if p != nil && !p.stale.Load() && p.accepts(topic) {
		return p, nil
	}
	err = d.Broker.Retry(ctx, func(ctx context.Context) error {
		p, err = d.Root(ctx, topic)
		return err
	})
	return p, err
}

// Partition returns the partition with the given index, from the cache unless it is
// stale. It fails with ErrMoved if the destination no longer has that many.
func (d *Destination) Partition(ctx context.Context, index int, topic bool) (*Partition, error) {
	root, err := d.Root(ctx, topic)
	switch {
	case err != nil || index == 0:
		return root, err
	case index >= root.Partitions:
		return nil, ErrMoved
	}
	if p := d.LastSeen(index); p != nil && !p.stale.Load() && p.Partitions == root.Partitions {
		return p, nil
	}
	return d.load(ctx, index, topic)
}

// Existing is Partition for a destination of either kind. It creates no destination, and
// fails with ErrNotFound instead.
func (d *Destination) Existing(ctx context.Context, index int) (*Partition, error) {
	if root := d.LastSeen(0); root != nil && !root.stale.Load() {
		return d.Partition(ctx, index, root.Topic)
	}
	root, _, err := d.Broker.Store.Declare(ctx, d.Name, 0, store.Read, store.Description{})
	if errors.Is(err, store.ErrGone) {
		return nil, fmt.Errorf("%q: %w", d.Name, ErrNotFound)
	} else if err != nil {
		return nil, err
	}
	return d.Partition(ctx, index, root.Topic)
}

// load asks Redis for a partition, creates it if it is missing, and caches it.
func (d *Destination) load(ctx context.Context, index int, topic bool) (*Partition, error) {
	before := d.LastSeen(index)
	select {
	case d.loading <- struct{}{}:
		defer func() { <-d.loading }()
	case <-ctx.Done():
		return nil, &store.CallError{Err: ctx.Err(), Unwritten: true, Transient: true}
	}
	if p := d.LastSeen(index); p != before && p != nil && !p.stale.Load() {
		return p, nil // another goroutine loaded it meanwhile
	}
	declare := d.declareRoot
	if index > 0 {
		declare = func(ctx context.Context, topic bool) (store.Description, error) {
			return d.declarePartition(ctx, index, topic)
		}
	}
	description, err := declare(ctx, topic)
	if err != nil {
		return nil, err
	}
	return d.remember(index, description), nil
}

// remember caches a partition. The caller holds d.loading.
func (d *Destination) remember(index int, description store.Description) *Partition {
	p := newPartition(d, index, description)
	partitions := slices.Clone(*d.partitions.Load())
	for len(partitions) <= index {
		partitions = append(partitions, nil)
	}
	partitions[index] = p
	d.partitions.Store(&partitions)
	return p
}

// Forget invalidates the partition in the given shard, if it is cached.
func (d *Destination) Forget(shard store.Shard) {
	for _, p := range *d.partitions.Load() {
		if p != nil && p.Shard == shard {
			p.stale.Store(true)
		}
	}
}

// Refresh loads a cached partition again if Redis reports another version of it. An
// empty version means that it is gone: it is then only invalidated, so that nothing
// but a use creates it again.
func (d *Destination) Refresh(ctx context.Context, index int, version string) {
	d.used.Store(true)
	p := d.LastSeen(index)
	if p == nil || p.Version == version {
		return
	}
	p.Invalidate()
	if version != "" {
		_, _ = d.Partition(ctx, index, p.Topic) // if this fails, the next use looks again
	}
}

// NoteSend lists the destination in the client's presence.
func (d *Destination) NoteSend() {
	if d.sentTo.Load() {
		return
	}
	first := d.sentTo.CompareAndSwap(false, true)
	if first && !d.Temporary {
		d.Broker.Catalog.Announce()
	}
}

// IsSentTo reports whether the client has sent to the destination.
func (d *Destination) IsSentTo() bool { return d.sentTo.Load() }

// Recreations counts how often this client has found the destination gone from Redis
// and created it again.
func (d *Destination) Recreations() int64 { return d.recreated.Load() }
