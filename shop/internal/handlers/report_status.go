package handlers

import (
	"context"
	"errors"
	"fmt"

	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/listener"
	"github.com/eilbote/eilbote/shop/internal/core"
)

// ReportStatus answers SystemStatus requests.
type ReportStatus struct {
	orders *core.Orders
	client *broker.Client
}

// NewReportStatus returns the handler.
func NewReportStatus(orders *core.Orders, client *broker.Client) *ReportStatus {
	return &ReportStatus{orders: orders, client: client}
}

// Activation is a broadcast, so that every running instance answers and a stopped one collects no old requests.
func (*ReportStatus) Activation() listener.Activation {
	return listener.Activation{
		Destination: systemStatus,
		Mode:        broker.Broadcast,
		Transaction: listener.NotSupported, // it only reads
	}
}

type status struct {
	Service string `json:"service"`
	Summary string `json:"summary"`
}

// OnMessage replies to wherever the request asks.
func (h *ReportStatus) OnMessage(ctx context.Context, d *listener.Delivery[struct{}]) error {
	if d.ReplyTo.IsZero() {
		return listener.Reject(errors.New("a status request needs a ReplyTo"))
	}
	count, err := h.orders.Count(ctx)
	if err != nil {
		return err
	}
	return h.client.Reply(ctx, d.Header, status{Service: "shop", Summary: fmt.Sprintf("orders: %d", count)})
}
