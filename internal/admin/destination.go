package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/eilbote/eilbote/internal/address"
	"github.com/eilbote/eilbote/internal/engine/catalog"
	"github.com/eilbote/eilbote/internal/store"
	"github.com/eilbote/eilbote/message"
)

// Unsubscribe deletes a subscription with its backlog. It fails with ErrInUse while
// that has a consumer.
func (a *Admin) Unsubscribe(ctx context.Context, topic message.Destination, subscription string) error {
	if err := a.unsubscribe(ctx, topic, subscription); err != nil {
		return fmt.Errorf("unsubscribe %q from %s: %w", subscription, topic, catalog.InUse(err))
	}
	return nil
}

func (a *Admin) unsubscribe(ctx context.Context, topic message.Destination, subscription string) error {
	m, err := a.find(ctx, topic, subscription)
	if err != nil {
		return err
	}
	if !m.target.Topic {
		return fmt.Errorf("%q is a queue, which has no subscriptions", m.target.Name)
	}
	// The first partition goes last: while it has the subscription, a call that
	// was cut short can be repeated.
	b := m.target.Broker
	for _, part := range slices.Backward(m.parts) {
		err := b.Retry(ctx, func(ctx context.Context) error { return b.Store.Unsubscribe(ctx, part) })
		if err != nil && !errors.Is(err, store.ErrGone) {
			return err
		}
	}
	return nil
}

// A BackfillError says why Create cannot backfill a subscription. Nothing was changed.
type BackfillError struct{ error }

// Create creates a destination, or changes it, as configuration would. The name
// and broker of the binding are ignored; its kind, if set, changes the stored one.
func (a *Admin) Create(ctx context.Context, d message.Destination, b Binding) error {
	t, err := a.client().Catalog().ResolveOpen(d)
	if err != nil {
		return err
	}
	if t.Temporary {
		return fmt.Errorf("names that start with %q are for temporary destinations: choose another", address.TemporaryPrefix)
	}
	b.Name = t.Name
	if err := errors.Join(b.Check()...); err != nil {
		return err
	}
	if b.Backfill != 0 {
		root, err := t.Existing(ctx, 0)
		if err != nil {
			return err
		}
		if err := root.CheckBackfill(b.Backfill); err != nil {
			return &BackfillError{err}
		}
	}
	if err := t.Create(ctx, &b); err != nil {
		return err
	}
	for _, sub := range b.Subscriptions {
		if b.Backfill != 0 {
			a.client().Upkeep().StartBackfill(ctx, t.Destination, sub.Name)
		}
	}
	return nil
}

// Delete deletes a destination with its messages. It refuses one that has
// consumers or messages left to forward.
func (a *Admin) Delete(ctx context.Context, d message.Destination) error {
	t, err := a.client().Catalog().ResolveOpen(d)
	if err != nil {
		return err
	}
	s, err := a.status(ctx, t.Destination, scope{})
	if err != nil {
		return err
	}
	if s.Topic != t.Topic {
		return catalog.WrongKind(t.Name, s.Topic)
	}
	if len(s.Outbox) > 0 {
		return fmt.Errorf("%s still has messages to forward to %s: let a service that uses it finish that first", t, s.Outbox[0].Target)
	}
	for partition := s.Partitions - 1; partition >= 0; partition-- {
		ended, _, err := t.Broker.Store.Destroy(ctx, t.Broker.Store.Shard(t.Name, partition), false)
		if err != nil {
			return fmt.Errorf("delete %s: %w", t, catalog.InUse(err))
		}
		t.Broker.CountEnded(ended)
	}
	t.Broker.Evict(t.Name)
	return t.Broker.Store.Unlist(ctx, t.Name)
}
