package handlers

import (
	"context"
	"fmt"

	"github.com/eilbote/eilbote/listener"
	"github.com/eilbote/eilbote/shop/internal/core"
)

// KeepLabel stores each shipping label for its customer to download.
type KeepLabel struct {
	orders *core.Orders
}

// NewKeepLabel returns the handler.
func NewKeepLabel(orders *core.Orders) *KeepLabel {
	return &KeepLabel{orders: orders}
}

// Activation names a queue, which the instances of the shop share.
func (*KeepLabel) Activation() listener.Activation {
	return listener.Activation{Destination: shippingDocuments}
}

// OnMessage takes a text message.
func (h *KeepLabel) OnMessage(ctx context.Context, d *listener.Delivery[string]) error {
	if d.Type != "SHIPPING_LABEL" {
		return listener.Reject(fmt.Errorf("the document's type is %q, not SHIPPING_LABEL", d.Type))
	}
	return record(ctx, h.orders, d.Properties, core.Progress{Label: d.Body})
}
