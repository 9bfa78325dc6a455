package outbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/eilbote/eilbote/internal/engine/catalog"
	"github.com/eilbote/eilbote/internal/engine/commit"
	"github.com/eilbote/eilbote/internal/engine/dead"
	"github.com/eilbote/eilbote/internal/store"
	"github.com/eilbote/eilbote/internal/telemetry"
)

// A parcel is a record that is ready for its shard.
type parcel struct {
	position string
	unit     commit.Unit
}

// move forwards a target's first records, deletes them, and returns how many. It fixes
// its deadline before it reads, so a relay that is frozen and resumes writes nothing after
// the markers are gone.
func (rel *Relay) move(ctx context.Context, target string) (int, error) {
	if err := rel.knownOutage(target); err != nil {
		return 0, err
	}
	if err := rel.reads.acquire(ctx); err != nil {
		return 0, err
	}
	ctx, cancel := context.WithTimeout(ctx, 2*catalog.DefaultOutageTimeout)
	defer cancel()
	deadlines := map[*catalog.Broker]int64{}
	for _, b := range rel.broker.Catalog.Brokers() {
		deadlines[b] = b.Store.Clock.Millis() + b.Catalog.OutageTimeout.Milliseconds()
	}
	records, err := rel.outbox.Read(ctx, target)
	rel.reads.release()
	if err != nil || len(records) == 0 {
		return 0, err
	}
	prefix := store.Digest(rel.outbox.ID() + " " + target)[:12]
	shards, done, err := rel.pack(ctx, target, prefix, records)
	ended, markers := len(done), map[*catalog.Partition][]string{}
	for _, parcels := range shards {
		home := parcels[0].unit.Home
		n, failure := rel.ship(ctx, parcels, deadlines[home.Destination.Broker])
		for _, p := range parcels[:n] {
			done = append(done, p.position)
			markers[home] = append(markers[home], p.unit.Marker)
		}
		err = cmp.Or(err, failure)
	}
	if len(done) == 0 {
		return 0, err
	}
	if err := rel.outbox.Delete(ctx, target, done); err != nil {
		return 0, fmt.Errorf("delete relayed messages: %w", err)
	}
	rel.broker.CountEnded(int64(ended))
	for home, list := range markers {
		rel.confirm(ctx, home, target, prefix, list)
	}
	return len(done), err
}

// pack sorts records by shard, up to the first that cannot be routed. It also
// returns the positions of those whose target has ended.
func (rel *Relay) pack(ctx context.Context, target, prefix string, records []store.Record) (shards [][]parcel, ended []string, err error) {
	var passedOver error
	for i := range records {
		p := parcel{position: records[i].Position}
		puts, x, err := rel.unpack(ctx, target, &records[i])
		if err != nil {
			return shards, ended, err
		}
		marker := markerOf(prefix, &records[i])
		puts, x, err = rel.divert(marker, &records[i], puts, x)
		if err != nil {
			passedOver = err
			continue
		}
		var home *catalog.Partition
		if len(puts) > 0 {
			home, err = puts[0].Locate(ctx)
		}
		if len(puts) == 0 || catalog.IsEnded(err) {
			ended = append(ended, p.position)
			continue
		}
		if err != nil {
			return shards, ended, err
		}
		p.unit = commit.Unit{Puts: puts, Death: x, Home: home, ForwardFrom: 1, Marker: marker}
		at := slices.IndexFunc(shards, func(s []parcel) bool {
			return s[0].unit.Home.Shard == home.Shard && s[0].unit.Home.Destination.Broker == home.Destination.Broker
		})
		if at < 0 {
			at = len(shards)
			shards = append(shards, nil)
		}
		shards[at] = append(shards[at], p)
	}
	if len(shards) == 0 && len(ended) == 0 {
		return nil, nil, passedOver
	}
	return shards, ended, nil
}

// unpack returns what a record is to become. One that cannot be read goes to the dead
// queue, and so does one that can never arrive: it is larger than its target, a schedule that
// its target cannot take, or a replay whose subscription has ended since.
func (rel *Relay) unpack(ctx context.Context, name string, record *store.Record) ([]*commit.Outgoing, *commit.Death, error) {
	if source, ok := rel.outbox.(redisOutbox); ok && record.Death != nil {
		return source.bury(ctx, record)
	}
	t, err := rel.broker.ParseTarget(name)
	if err != nil {
		return nil, nil, err
	}
	die := func(reason string, cause error) ([]*commit.Outgoing, *commit.Death, error) {
		x := commit.NewDeath(record.Data, dead.Facts{Origin: t, Reason: reason, Cause: cause.Error()}, store.Settings{})
		return x.Puts(), x, nil
	}
	o, err := commit.Unpack(t, record.Data)
	if err != nil {
		return die(dead.Malformed, err)
	}
	if t.Subscription != "" {
		err = o.CheckMailbox(ctx, map[*catalog.Partition]bool{})
	} else if o.IsTimer() {
		_, _ = o.Locate(ctx) // lets Check see the target; pack meets any error again
	}
	err = cmp.Or(err, o.Check())
	if catalog.IsEnded(err) || errors.Is(err, catalog.ErrFull) || errors.Is(err, commit.ErrNoSchedules) {
		return die(dead.Undeliverable, err)
	}
	return []*commit.Outgoing{o}, nil, err
}

// ship stores one shard's parcels in order, up to the first refusal.
func (rel *Relay) ship(ctx context.Context, parcels []parcel, deadline int64) (shipped int, err error) {
	outs := make([]*commit.Outgoing, len(parcels))
	for i := range parcels {
		outs[i] = parcels[i].unit.Puts[0]
	}
	for shipped < len(parcels) {
		units := make([]commit.Unit, commit.Fitting(outs[shipped:]))
		ops := make([]telemetry.Op, len(units))
		for i := range units {
			units[i] = parcels[shipped+i].unit
			if o := outs[shipped+i]; units[i].Death == nil {
				ops[i] = rel.broker.Catalog.Telemetry.Relay(o.Name, o.Ref())
			}
		}
		err := rel.relays.committer.RunInOrder(ctx, units, deadline)
		for i, op := range ops {
			if err == nil {
				err = units[i].Err
			}
			op.End(err)
			if err != nil { // the rest were not tried, so their spans are never exported
				rel.oversized.note(&parcels[shipped], err)
				return shipped, err
			}
			shipped++
		}
	}
	return shipped, nil
}
