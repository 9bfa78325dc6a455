package telemetry

import (
	"context"
	"fmt"
	"sync"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
)

// readTimeout keeps an outage from stalling a scrape.
const readTimeout = 2 * time.Second

// A Mailbox is the state of a queue or a subscription at one moment.
type Mailbox struct {
	Destination, Subscription string
	Ready, InFlight, Waiting  int64
	Oldest                    time.Duration
	Dropped                   map[string]int64 // by reason, cumulative
}

// An Outbox is the state of an outbox at one moment.
type Outbox struct {
	Name   string
	Length int64
	Lag    time.Duration
}

// ObserveMailboxes calls read at each collection of metrics, until stop is
// called. What read returns beside an error is still reported.
func (t *Telemetry) ObserveMailboxes(read func(context.Context) ([]Mailbox, error)) (stop func()) {
	in := &t.instruments
	return t.observe("depths", func(ctx context.Context, o metric.Observer) error {
		mailboxes, err := read(ctx)
		for s, m := range t.totals(mailboxes) {
			o.ObserveInt64(in.depth, m.Ready, s.with(keyState.String("ready")).observe...)
			o.ObserveInt64(in.depth, m.InFlight, s.with(keyState.String("in_flight")).observe...)
			o.ObserveInt64(in.depth, m.Waiting, s.with(keyState.String("waiting")).observe...)
			o.ObserveInt64(in.backlog, m.Ready+m.InFlight, s.observe...)
			o.ObserveFloat64(in.oldest, m.Oldest.Seconds(), s.observe...)
			for reason, n := range m.Dropped {
				o.ObserveInt64(in.dropped, n, s.with(keyReason.String(reason)).observe...)
			}
		}
		return err
	}, in.depth, in.backlog, in.oldest, in.dropped)
}

// totals adds up the mailboxes that share their labels.
func (t *Telemetry) totals(mailboxes []Mailbox) map[*series]*Mailbox {
	totals := map[*series]*Mailbox{}
	for _, m := range mailboxes {
		s := t.labels.series(route{destination: m.Destination, subscription: m.Subscription})
		total := totals[s]
		if total == nil {
			total = &Mailbox{Dropped: map[string]int64{}}
			totals[s] = total
		}
		total.Ready += m.Ready
		total.InFlight += m.InFlight
		total.Waiting += m.Waiting
		total.Oldest = max(total.Oldest, m.Oldest)
		for reason, n := range m.Dropped {
			total.Dropped[reason] += n
		}
	}
	return totals
}

// ObserveOutboxes is ObserveMailboxes for outboxes. Those of one name are added up.
func (t *Telemetry) ObserveOutboxes(read func(context.Context) ([]Outbox, error)) (stop func()) {
	in := &t.instruments
	return t.observe("outboxes", func(ctx context.Context, o metric.Observer) error {
		outboxes, err := read(ctx)
		totals := map[string]Outbox{}
		for _, b := range outboxes {
			total := totals[b.Name]
			totals[b.Name] = Outbox{Length: total.Length + b.Length, Lag: max(total.Lag, b.Lag)}
		}
		for name, b := range totals {
			label := metric.WithAttributes(keyOutbox.String(name))
			o.ObserveInt64(in.outboxLength, b.Length, label)
			o.ObserveFloat64(in.outboxLag, b.Lag.Seconds(), label)
		}
		return err
	}, in.outboxLength, in.outboxLag)
}

func (t *Telemetry) observe(what string, report metric.Callback, instruments ...metric.Observable) (stop func()) {
	registration, err := t.meter.RegisterCallback(func(ctx context.Context, o metric.Observer) error {
		ctx, cancel := context.WithTimeout(ctx, readTimeout)
		defer cancel()
		// Returning the error would cost the collection its other metrics too.
		if err := report(ctx, o); err != nil {
			otel.Handle(fmt.Errorf("eilbote: read %s for metrics: %w", what, err))
		}
		return nil
	}, instruments...)
	if err != nil {
		otel.Handle(err)
		return func() {}
	}
	return sync.OnceFunc(func() {
		if err := registration.Unregister(); err != nil {
			otel.Handle(err)
		}
	})
}
