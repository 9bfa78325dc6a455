package admin

import (
	"context"

	"github.com/eilbote/eilbote/internal/engine/catalog"
	"github.com/eilbote/eilbote/internal/telemetry"
	"github.com/eilbote/eilbote/message"
)

// ReportGauges registers the gauges for depths, outboxes and alerts. They are read at
// each collection of metrics, until the client closes.
func (a *Admin) ReportGauges() {
	c := a.client()
	c.OnClose(c.Telemetry().ObserveMailboxes(a.mailboxGauges))
	c.OnClose(c.Telemetry().ObserveOutboxes(a.outboxGauges))
	c.OnClose(c.Telemetry().ObserveAlerts(c.Alerts().All))
}

// mailboxGauges reports on the destinations that this client uses, and the DMQ.
func (a *Admin) mailboxGauges(ctx context.Context) ([]telemetry.Mailbox, error) {
	ctx, cancel := context.WithTimeout(ctx, catalog.CloseTimeout)
	defer cancel()
	if _, err := a.client().Catalog().Resolve(message.DMQ); err != nil {
		return nil, err
	}
	var gauges []telemetry.Mailbox
	for _, b := range a.client().Catalog().Brokers() {
		for _, d := range b.Destinations() {
			if d.Temporary || b.Health.Get() != nil {
				continue
			}
			s, err := a.status(ctx, d, scope{figuresOnly: true})
			if err != nil && !catalog.IsEnded(err) {
				return gauges, err
			}
			if len(s.Dropped) > 0 && s.Topic {
				gauges = append(gauges, telemetry.Mailbox{Destination: d.Name, Dropped: s.Dropped})
			}
			for _, m := range s.Mailboxes {
				if !s.Topic {
					addCounts(m.Dropped, s.Dropped)
				}
				gauges = append(gauges, telemetry.Mailbox{
					Destination: d.Name, Subscription: m.Subscription, Ready: m.Ready, InFlight: m.Leased,
					Waiting: m.Scheduled + m.Behind, Oldest: m.Oldest, Dropped: m.Dropped,
				})
			}
		}
	}
	return gauges, nil
}

// outboxGauges reports on the outboxes that this client relays.
func (a *Admin) outboxGauges(ctx context.Context) ([]telemetry.Outbox, error) {
	ctx, cancel := context.WithTimeout(ctx, catalog.CloseTimeout)
	defer cancel()
	var gauges []telemetry.Outbox
	for _, r := range a.client().Relays().All() {
		backlogs, err := r.Outbox().Backlogs(ctx)
		if err != nil {
			continue // its relay raises an alert
		}
		gauge := telemetry.Outbox{Name: r.Outbox().Name()}
		for _, b := range backlogs {
			gauge.Length += b.Length
			gauge.Lag = max(gauge.Lag, r.Broker().Store.Clock.Now().Sub(b.Oldest))
		}
		gauges = append(gauges, gauge)
	}
	return gauges, nil
}
