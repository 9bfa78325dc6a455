package engine

import (
	"cmp"
	"maps"
	"slices"

	"github.com/eilbote/eilbote/internal/address"
	"github.com/eilbote/eilbote/internal/engine/catalog"
	"github.com/eilbote/eilbote/internal/engine/consume"
	"github.com/eilbote/eilbote/internal/store"
)

// noteListening has the next heartbeat name a consumer, even if it has closed by then. It leaves
// out one without a name, so that a look with eilbote receive does not hide whose queue it is.
func (c *Client) noteListening(cons *consume.Consumer) {
	destination, subscription := cons.Source()
	name, t := cmp.Or(cons.Listener, cons.Guest.Name), cons.Target()
	if name == "" || t.Temporary || address.IsTemporary(subscription) || cons.StandingBy() != nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.listened[t.Broker] == nil {
		c.listened[t.Broker] = map[store.Listener]struct{}{}
	}
	c.listened[t.Broker][store.Listener{Destination: destination, Subscription: subscription, App: c.app, Name: name}] = struct{}{}
}

// takeListened returns who has listened on a broker at any time since the last call.
func (c *Client) takeListened(b *catalog.Broker) []store.Listener {
	c.mu.Lock()
	earlier := c.listened[b]
	delete(c.listened, b)
	c.mu.Unlock()
	for _, cons := range c.Consumers() {
		if cons.Target().Broker == b {
			c.noteListening(cons)
		}
	}
	all := map[store.Listener]struct{}{}
	maps.Copy(all, earlier)
	c.mu.Lock()
	maps.Copy(all, c.listened[b])
	c.mu.Unlock()
	return slices.Collect(maps.Keys(all))
}
