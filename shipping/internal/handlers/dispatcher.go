package handlers

import (
	"context"

	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/message"
	"github.com/eilbote/eilbote/shipping/internal/core"
)

const standardPriority, expressPriority = 4, 8

// A Dispatcher implements core.Dispatcher with two messages.
type Dispatcher struct {
	documents, events broker.Producer
}

// NewDispatcher returns a Dispatcher that sends through client.
func NewDispatcher(client *broker.Client) *Dispatcher {
	return &Dispatcher{
		documents: client.Producer(shippingDocuments, message.WithType("SHIPPING_LABEL")),
		events:    client.Producer(orderEvents, message.WithProperty("event", "ORDER_SHIPPED")),
	}
}

// Dispatch sends the label as a text message and ORDER_SHIPPED as an empty one. Both join the transaction of ctx.
func (d *Dispatcher) Dispatch(ctx context.Context, shipment core.Shipment) error {
	priority := standardPriority
	if shipment.Express {
		priority = expressPriority
	}
	options := []message.Option{
		message.WithProperty("orderId", shipment.OrderID),
		message.WithProperty("trackingId", shipment.TrackingID),
		message.WithPriority(priority),
	}
	if _, err := d.documents.Send(ctx, shipment.Label, options...); err != nil {
		return err
	}
	_, err := d.events.Send(ctx, nil, options...)
	return err
}
