package handlers

import (
	"context"
	"errors"
	"fmt"

	"github.com/eilbote/eilbote/billing/internal/core"
	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/listener"
)

// ReportStatus answers SystemStatus requests.
type ReportStatus struct {
	bills  *core.Bills
	client *broker.Client
}

// NewReportStatus returns the handler.
func NewReportStatus(bills *core.Bills, client *broker.Client) *ReportStatus {
	return &ReportStatus{bills: bills, client: client}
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
	count, err := h.bills.Count(ctx)
	if err != nil {
		return err
	}
	return h.client.Reply(ctx, d.Header, status{Service: "billing", Summary: fmt.Sprintf("bills: %d", count)})
}
