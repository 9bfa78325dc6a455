package admin

import (
	"context"
	"slices"

	"github.com/eilbote/eilbote/internal/engine/catalog"
	"github.com/eilbote/eilbote/internal/store"
)

type partition struct {
	destination string
	number      int
}

// A scope says what a status has. The zero value is everything.
type scope struct {
	subscription *string // nil for all mailboxes and the outbox
	// figuresOnly leaves out the consumers. What every process reads again and again needs
	// that, or its cost grows with the square of their number.
	figuresOnly bool
}

// An inspector reads partitions on one broker.
type inspector struct {
	scope
	admin  *Admin
	broker *catalog.Broker
	found  map[partition]store.Inspection
}

// inspect reads partitions. Where upkeep is overdue, it does that and reads again, so
// that the figures are exact even if no process maintains the destination.
func (in inspector) inspect(ctx context.Context, partitions []partition) error {
	if err := in.read(ctx, partitions); err != nil {
		return err
	}
	var overdue []partition
	for _, p := range partitions {
		found := in.found[p]
		timersDue := found.NextTimer > 0 && found.NextTimer < in.broker.Store.Clock.Millis()
		journalOff := found.Retain == 0 && found.JournalBytes > 0
		if !timersDue && !journalOff && !slices.ContainsFunc(found.Mailboxes, func(r MailboxReport) bool { return r.Overdue }) {
			continue
		}
		if err := in.catchUp(ctx, p, timersDue); err != nil {
			return err
		}
		overdue = append(overdue, p)
	}
	return in.read(ctx, overdue)
}

// read waits out an outage, and then reads only what it still lacks.
func (in inspector) read(ctx context.Context, partitions []partition) error {
	lacking := slices.Clone(partitions)
	return in.broker.Retry(ctx, func(ctx context.Context) error {
		mailboxes := make([]store.Mailbox, len(lacking))
		for i, p := range lacking {
			mailboxes[i] = in.mailbox(p)
		}
		read, err := in.broker.Store.InspectEach(ctx, mailboxes, store.Extent{AllMailboxes: in.subscription == nil, Consumers: !in.figuresOnly})
		lacking = slices.DeleteFunc(lacking, func(p partition) (ok bool) {
			in.found[p], ok = read[in.mailbox(p)]
			return ok
		})
		return err
	})
}

func (in inspector) mailbox(p partition) store.Mailbox {
	m := store.Mailbox{Shard: in.broker.Store.Shard(p.destination, p.number)}
	if in.subscription != nil {
		m.Subscription = *in.subscription
	}
	return m
}

// catchUp does a partition's upkeep.
func (in inspector) catchUp(ctx context.Context, p partition, timersDue bool) error {
	upkeep, d := in.admin.client().Upkeep(), in.broker.Destination(p.destination)
	if timersDue {
		firing, cancel := context.WithTimeout(ctx, catalog.CloseTimeout)
		_ = upkeep.Maintain(d, p.number).FireTimers(firing) // the maintainer goes on, and reports a failure
		cancel()
	}
	for more := true; more; {
		report, err := in.broker.Store.Upkeep(ctx, in.mailbox(p).Shard, store.UpkeepStep{})
		if err != nil {
			return err
		}
		for _, target := range report.Targets {
			upkeep.Maintain(d, p.number).Forward(target)
		}
		more = report.More
	}
	return nil
}
