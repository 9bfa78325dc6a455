package console

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/eilbote/eilbote/internal/admin"
	"github.com/eilbote/eilbote/internal/doctor"
)

// A reading is shared until it is so many times as old as it cost Redis. That keeps any number
// of tabs to about 2.5% of a core, beside the 1% of the doctor's monitor.
const restFactor = 40

// A reading is the figures of the whole namespace, from which state and findings are made.
// It never changes.
type reading struct {
	doctor.Snapshot
	sightings map[string][]admin.Sighting // by broker; nil if every mailbox has a consumer
}

// cost estimates how long Redis worked for the reading. The time on our own clock would mostly
// be that of the network.
func (r reading) cost() time.Duration {
	micros := 500 * len(r.Servers)
	for _, status := range r.Statuses {
		perPartition := 55
		for _, m := range status.Mailboxes {
			perPartition += 35 + 12*len(m.Lanes) + 3*len(m.Consumers)
		}
		micros += status.Partitions * perPartition
	}
	for _, p := range r.Presences {
		micros += 10 + 2*len(p.Listens)
	}
	for _, sightings := range r.sightings {
		micros += 2 * len(sightings)
	}
	return time.Duration(micros) * time.Microsecond
}

// readings shares the latest reading between all requests.
type readings struct {
	client  *admin.Admin
	changes atomic.Int64 // that the console has made

	turn   chan struct{} // a lock on the fields below, for which a request can stop waiting
	latest reading
	covers int64 // the changes that latest reflects
	until  time.Time
}

func newReadings(client *admin.Admin) *readings {
	return &readings{client: client, turn: make(chan struct{}, 1)}
}

// outdate has the next request read again, so that an operator sees a change at once.
func (rs *readings) outdate() { rs.changes.Add(1) }

func (rs *readings) current(ctx context.Context) (reading, error) {
	// During an outage, say so at once instead of waiting for it to end.
	if err := rs.client.Ready(); err != nil {
		return reading{}, err
	}
	select {
	case rs.turn <- struct{}{}:
		defer func() { <-rs.turn }()
	case <-ctx.Done():
		return reading{}, ctx.Err()
	}
	changes := rs.changes.Load()
	if rs.covers == changes && time.Now().Before(rs.until) {
		return rs.latest, nil
	}
	r, err := rs.read(ctx)
	if err != nil {
		return reading{}, err
	}
	rs.latest, rs.covers, rs.until = r, changes, time.Now().Add(restFactor*r.cost())
	return r, nil
}

func (rs *readings) read(ctx context.Context) (r reading, err error) {
	if r.Snapshot, err = doctor.Glance(ctx, rs.client); err != nil {
		return r, err
	}
	if slices.ContainsFunc(r.Statuses, lacksConsumer) {
		r.sightings, err = rs.client.Sightings(ctx)
	}
	return r, err
}

func lacksConsumer(s admin.Status) bool {
	return slices.ContainsFunc(s.Mailboxes, func(m admin.MailboxReport) bool { return len(m.Consumers) == 0 })
}
