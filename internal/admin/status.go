package admin

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/eilbote/eilbote/internal/address"
	"github.com/eilbote/eilbote/internal/connect"
	"github.com/eilbote/eilbote/internal/engine/catalog"
	"github.com/eilbote/eilbote/internal/store"
	"github.com/eilbote/eilbote/message"
)

// A Status is the state of a destination, summed over its partitions.
type Status struct {
	Destination message.Destination // for further calls; it has the stored kind
	Broker      string
	Description
	Mailboxes []MailboxReport // by subscription
	Outbox    []store.OutboxBacklog
	NewFormat bool // its namespace is closed to the first release
}

// Status reports on a destination of either kind. It fails with ErrNotFound.
func (a *Admin) Status(ctx context.Context, d message.Destination) (Status, error) {
	t, err := a.client().Catalog().ResolveOpen(d)
	if err != nil {
		return Status{}, err
	}
	return a.status(ctx, t.Destination, scope{})
}

// Statuses reports on every destination of every broker, except temporary ones. It takes
// about one round trip for each hundred partitions.
func (a *Admin) Statuses(ctx context.Context) ([]Status, error) {
	var all []Status
	for _, b := range a.client().Catalog().Brokers() {
		var names []string
		err := b.Retry(ctx, func(ctx context.Context) (err error) {
			names, err = b.Store.Names(ctx)
			return err
		})
		if err != nil {
			return nil, err
		}
		some, err := a.statuses(ctx, b, names, scope{})
		if err != nil {
			return nil, err
		}
		all = append(all, some...)
	}
	return all, nil
}

// UsedStatuses reports on the destinations that this client uses, temporary ones too.
func (a *Admin) UsedStatuses(ctx context.Context) ([]Status, error) {
	var all []Status
	for _, b := range a.client().Catalog().Brokers() {
		var names []string
		for _, d := range b.Destinations() {
			names = append(names, d.Name)
		}
		some, err := a.statuses(ctx, b, names, scope{})
		if err != nil {
			return nil, err
		}
		all = append(all, some...)
	}
	return all, nil
}

// Servers reports on every broker, by name.
func (a *Admin) Servers(ctx context.Context) (map[string]connect.Report, error) {
	reports := map[string]connect.Report{}
	for _, b := range a.client().Catalog().Brokers() {
		report, err := b.Server.Inspect(ctx)
		if err != nil {
			return nil, fmt.Errorf("broker %s: %w", b.Server, err)
		}
		reports[b.Name] = report
	}
	return reports, nil
}

// Ended counts the messages that were dropped because a temporary destination,
// or the requester behind it, had gone.
func (a *Admin) Ended(ctx context.Context) (int64, error) {
	var sum int64
	for _, b := range a.client().Catalog().Brokers() {
		b.FlushCounts(ctx)
		dropped, err := b.Store.Dropped(ctx)
		if err != nil {
			return 0, err
		}
		sum += dropped["ended"]
	}
	return sum, nil
}

// status is statuses for one destination. It fails with ErrNotFound.
func (a *Admin) status(ctx context.Context, d *catalog.Destination, of scope) (Status, error) {
	found, err := a.statuses(ctx, d.Broker, []string{d.Name}, of)
	if err != nil {
		return Status{}, err
	}
	if len(found) == 0 {
		return Status{}, fmt.Errorf("%q: %w", d.Name, catalog.ErrNotFound)
	}
	return found[0], nil
}

// statuses sums the partitions of each named destination that exists.
func (a *Admin) statuses(ctx context.Context, b *catalog.Broker, names []string, of scope) ([]Status, error) {
	in := inspector{scope: of, admin: a, broker: b, found: map[partition]store.Inspection{}}
	var firsts, others []partition
	for _, name := range names {
		firsts = append(firsts, partition{name, 0})
	}
	if err := in.inspect(ctx, firsts); err != nil {
		return nil, err
	}
	for _, first := range firsts {
		for number := 1; number < in.found[first].Partitions; number++ {
			others = append(others, partition{first.destination, number})
		}
	}
	if err := in.inspect(ctx, others); err != nil {
		return nil, err
	}
	var all []Status
	for _, name := range names {
		first := in.found[partition{name, 0}]
		if !first.Exists {
			continue
		}
		s := Status{
			Destination: b.Localize(message.Destination(address.Physical("", name, first.Topic))), Broker: b.Name,
			Description: first.Description, Mailboxes: first.Mailboxes, Outbox: first.Outbox, NewFormat: b.HasNewFormat(),
		}
		for number := 1; number < s.Partitions; number++ {
			s.add(in.found[partition{name, number}])
		}
		slices.SortFunc(s.Mailboxes, func(x, y MailboxReport) int { return strings.Compare(x.Subscription, y.Subscription) })
		all = append(all, s)
	}
	return all, nil
}

// add sums one more partition into the status.
func (s *Status) add(part store.Inspection) {
	addCounts(s.Dropped, part.Dropped)
	s.JournalBytes += part.JournalBytes
	s.Timers, s.NextTimer = s.Timers+part.Timers, store.Sooner(s.NextTimer, part.NextTimer)
	s.Outbox = append(s.Outbox, part.Outbox...)
	for _, r := range part.Mailboxes {
		i := slices.IndexFunc(s.Mailboxes, func(m MailboxReport) bool { return m.Subscription == r.Subscription })
		if i < 0 {
			s.Mailboxes = append(s.Mailboxes, r)
			continue
		}
		m := &s.Mailboxes[i]
		m.Ready, m.Leased, m.Scheduled, m.Behind = m.Ready+r.Ready, m.Leased+r.Leased, m.Scheduled+r.Scheduled, m.Behind+r.Behind
		m.Bytes, m.In, m.Out, m.Oldest = m.Bytes+r.Bytes, m.In+r.In, m.Out+r.Out, max(m.Oldest, r.Oldest)
		m.Parked, m.Held, m.Ruled, m.Due = m.Parked+r.Parked, m.Held+r.Held, m.Ruled+r.Ruled, store.Sooner(m.Due, r.Due)
		m.Backfill, m.Gap, m.BackfillLag = m.Backfill+r.Backfill, m.Gap+r.Gap, max(m.BackfillLag, r.BackfillLag)
		m.Outdated = slices.Compact(slices.Sorted(slices.Values(append(m.Outdated, r.Outdated...))))
		addCounts(m.Dropped, r.Dropped)
		maps.Copy(m.Consumers, r.Consumers)
	}
}

func addCounts(sum, more map[string]int64) {
	for reason, n := range more {
		sum[reason] += n
	}
}
