package handlers

import (
	"context"
	"errors"
	"time"

	"github.com/eilbote/eilbote/billing/internal/core"
	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/listener"
	"github.com/eilbote/eilbote/message"
)

// CreateBill bills each new order and publishes BILL_AVAILABLE.
type CreateBill struct {
	bills  *core.Bills
	client *broker.Client
}

// NewCreateBill returns the handler.
func NewCreateBill(bills *core.Bills, client *broker.Client) *CreateBill {
	return &CreateBill{bills: bills, client: client}
}

// Activation names a durable subscription, which collects orders while billing is down.
func (*CreateBill) Activation() listener.Activation {
	return listener.Activation{
		Destination:  newOrders,
		Subscription: "createBill",
		Timeout:      30 * time.Second,
	}
}

// OnMessage commits the bill, the event and the acknowledgement together or not at all.
func (h *CreateBill) OnMessage(ctx context.Context, d *listener.Delivery[core.Order]) error {
	bill, err := h.bills.Create(ctx, d.Body)
	switch {
	case errors.Is(err, core.ErrInvalid), errors.Is(err, core.ErrDeclined), errors.Is(err, core.ErrAlreadyBilled):
		return listener.Reject(err) // to the dead queue now
	case err != nil:
		return err // again later
	}
	_, err = h.client.Send(ctx, orderEvents, bill,
		message.WithProperty("event", "BILL_AVAILABLE"),
		message.WithProperty("orderId", bill.OrderID),
		message.WithPriority(d.Priority),
	)
	return err
}
