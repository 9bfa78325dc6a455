package handlers

import (
	"context"

	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/listener"
	"github.com/eilbote/eilbote/shop/internal/core"
)

// WakeWatchers passes a change, whichever instance committed it, to the customers who are connected to this one.
type WakeWatchers struct {
	watchers *core.Watchers
}

// NewWakeWatchers returns the handler.
func NewWakeWatchers(watchers *core.Watchers) *WakeWatchers {
	return &WakeWatchers{watchers: watchers}
}

// Activation is a broadcast: each instance gets its own copy.
func (*WakeWatchers) Activation() listener.Activation {
	return listener.Activation{
		Destination: orderChanges,
		Mode:        broker.Broadcast,
		Transaction: listener.NotSupported, // waking twice does no harm
	}
}

// OnMessage takes an order's ID.
func (h *WakeWatchers) OnMessage(_ context.Context, d *listener.Delivery[string]) error {
	h.watchers.Wake(d.Body)
	return nil
}

// Subscribed is called when the subscription is created anew. Changes may have passed unseen, so everyone looks again.
func (h *WakeWatchers) Subscribed(context.Context) {
	h.watchers.WakeAll()
}
