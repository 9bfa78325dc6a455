package engine

import (
	"context"
	"errors"
	"fmt"

	"github.com/eilbote/eilbote/internal/address"
	"github.com/eilbote/eilbote/internal/store"
	"github.com/eilbote/eilbote/message"
)

// Temporary creates a destination that ends with the client.
func (c *Client) Temporary(ctx context.Context, topic bool) (message.Destination, error) {
	return c.main.temporary(ctx, topic)
}

// temporary registers the name first, so that a crash at any point leaves
// nothing that the janitors of other clients cannot find.
func (l *link) temporary(ctx context.Context, topic bool) (message.Destination, error) {
	if l.client.closed.Load() {
		return message.Destination{}, ErrClosed
	}
	name := address.TemporaryPrefix + newName()
	l.janitor.setOwned(name, true)
	t := l.target(name, topic)
	err := l.persist(ctx, func(ctx context.Context) error { return l.janitor.registerWith(ctx, []string{name}) })
	if err == nil {
		_, err = t.await(ctx, topic)
	}
	if err != nil {
		l.janitor.setOwned(name, false)
		return message.Destination{}, fmt.Errorf("create a temporary %s: %w", address.Kind(topic), err)
	}
	t.keep(0)
	return l.localize(t.stored(l)), nil
}

// DeleteTemporary deletes one of the client's temporary destinations.
func (c *Client) DeleteTemporary(ctx context.Context, d message.Destination) error {
	t, err := c.resolveOpen(d)
	switch {
	case err != nil:
	case !t.temporary:
		err = errors.New("it is not temporary")
	case !t.link.janitor.owns(t.name):
		err = fmt.Errorf("it has ended or belongs to another client: %w", ErrNotFound)
	default:
		err = t.link.persist(ctx, func(ctx context.Context) error { return t.link.destroyTemporary(ctx, t.name, false) })
	}
	if err != nil {
		return fmt.Errorf("delete %s: %w", d, err)
	}
	return nil
}

// destroyTemporary keeps the name registered until its outbox is empty.
func (l *link) destroyTemporary(ctx context.Context, name string, despiteConsumers bool) error {
	ended, targets, err := l.store.Destroy(ctx, l.store.Shard(name, 0), despiteConsumers)
	if err != nil {
		return inUse(err)
	}
	l.janitor.setOwned(name, false)
	l.janitor.ended.Add(ended)
	d := l.destination(name)
	d.forget(l.store.Shard(name, 0))
	l.destinations.Delete(name)
	for _, target := range targets {
		d.keep(0).forward(target)
	}
	if len(targets) > 0 {
		return nil
	}
	return l.store.Unlist(ctx, name)
}

// inUse turns the store's word for it into the public one.
func inUse(err error) error {
	if taken, ok := errors.AsType[*store.TakenError](err); ok {
		return fmt.Errorf("%w: %w", ErrInUse, taken)
	}
	return err
}

func (c *Client) resolveOpen(d message.Destination) (target, error) {
	if c.closed.Load() {
		return target{}, ErrClosed
	}
	return c.resolve(d)
}
