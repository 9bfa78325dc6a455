package handlers

import (
	"context"
	"errors"

	"github.com/eilbote/eilbote/listener"
	"github.com/eilbote/eilbote/shipping/internal/core"
)

// PrepareLabel makes a label for each new order.
type PrepareLabel struct {
	shipments *core.Shipments
}

// NewPrepareLabel returns the handler.
func NewPrepareLabel(shipments *core.Shipments) *PrepareLabel {
	return &PrepareLabel{shipments: shipments}
}

// Activation names shipping's own durable subscription, so that it sees every order whatever billing does.
func (*PrepareLabel) Activation() listener.Activation {
	return listener.Activation{Destination: newOrders, Subscription: "prepareLabel"}
}

// OnMessage commits the label, whatever the core dispatches and the acknowledgement together or not at all.
func (h *PrepareLabel) OnMessage(ctx context.Context, d *listener.Delivery[core.Order]) error {
	err := h.shipments.Prepare(ctx, d.Body)
	if errors.Is(err, core.ErrInvalid) || errors.Is(err, core.ErrAlreadyPrepared) {
		return listener.Reject(err)
	}
	return err
}
