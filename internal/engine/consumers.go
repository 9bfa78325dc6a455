package engine

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/eilbote/eilbote/internal/address"
	"github.com/eilbote/eilbote/internal/engine/catalog"
	"github.com/eilbote/eilbote/internal/engine/consume"
)

// OpenConsumer joins a mailbox. Nothing is fetched until the consumer is first asked
// for a message.
func (c *Client) OpenConsumer(ctx context.Context, config consume.ConsumerConfig) (*consume.Consumer, error) {
	cons, err := c.openConsumer(ctx, config)
	if err != nil {
		return nil, fmt.Errorf("consume %s: %w", config.Destination, err)
	}
	c.noteListening(cons)
	c.catalog.Announce()
	return cons, nil
}

func (c *Client) openConsumer(ctx context.Context, config consume.ConsumerConfig) (*consume.Consumer, error) {
	t, err := c.catalog.ResolveOpen(config.Destination)
	if err != nil {
		return nil, err
	}
	label := func() string { return c.label(config.Listener, config.Guest) }
	c.mu.Lock()
	app := c.app
	c.mu.Unlock()
	cons, err := consume.NewConsumer(t, config, consume.Host{Committer: c.committer, Upkeep: c.upkeep, App: app, Label: label, Closed: c.removeConsumer})
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	c.consumers[cons] = struct{}{}
	c.mu.Unlock()
	// Close may have begun since ResolveOpen, and listed the consumers without this one.
	err = catalog.ErrClosed
	if !c.catalog.IsClosed() {
		err = cons.Open(ctx)
	}
	if err != nil {
		cons.Close(ctx)
		return nil, err
	}
	if config.Backfill > 0 {
		_, subscription := cons.Source()
		c.upkeep.StartBackfill(ctx, t.Destination, subscription)
	}
	return cons, nil
}

func (c *Client) removeConsumer(cons *consume.Consumer) {
	c.mu.Lock()
	delete(c.consumers, cons)
	c.mu.Unlock()
	c.catalog.Announce()
}

// Consumers returns the open consumers.
func (c *Client) Consumers() []*consume.Consumer {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Keys(c.consumers))
}

// label describes a consumer to operators, as app.listener@host:pid, or a guest as app.name@address.
func (c *Client) label(listener string, guest consume.Guest) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	if guest.Name != "" {
		return address.Qualified(c.app, guest.Name) + "@" + guest.Address
	}
	who := strings.Trim(c.app+"."+listener, ".")
	return fmt.Sprintf("%s@%s:%d", cmp.Or(who, "consumer"), hostname(), os.Getpid())
}
