package admin

import (
	"context"
	"errors"
	"iter"

	"github.com/eilbote/eilbote/internal/engine/catalog"
	"github.com/eilbote/eilbote/internal/engine/commit"
	"github.com/eilbote/eilbote/internal/store"
	"github.com/eilbote/eilbote/message"
)

// removalsPerCall bounds the messages that one commit replays or drops.
const removalsPerCall = 200

// Purge removes a mailbox's messages, except those in flight, and tells progress
// the running count. It stops once it has removed about as many as there were,
// so that a busy sender cannot keep it going.
func (a *Admin) Purge(ctx context.Context, d message.Destination, subscription string, progress func(int64)) (int64, error) {
	m, err := a.find(ctx, d, subscription)
	if err != nil {
		return 0, err
	}
	held := m.report.Ready + m.report.Scheduled + m.report.Behind + m.report.Backfill
	var purged int64
	for _, part := range m.parts {
		before := purged
		for {
			n, err := m.target.Broker.Store.Purge(ctx, part)
			purged += n
			if progress != nil {
				progress(purged)
			}
			if err != nil {
				return purged, err
			}
			if n == 0 || purged-before >= held {
				break
			}
		}
	}
	return purged, nil
}

// Removed is what one step of a replay or a drop has done.
type Removed struct {
	Step
	Count int64
	// Stuck says which messages could not be replayed, and why. The step went on past them.
	Stuck error
}

// Drop removes the messages in a queue that a selector matches, as DropFound does.
func (a *Admin) Drop(ctx context.Context, queue message.Destination, selector string, progress func(int64)) (int64, error) {
	parsed, err := message.ParseSelector(selector)
	if err != nil {
		return 0, err
	}
	removed, err := a.DropFound(ctx, queue, Search{Selector: parsed}, progress)
	return removed.Count, err
}

// DropFound removes the messages that one step of a search finds in a queue, except those in
// flight, and tells progress the running count. The groups that they hold go on at the
// end, so that it does not also drop the next messages of those groups as they die.
func (a *Admin) DropFound(ctx context.Context, queue message.Destination, search Search, progress func(int64)) (Removed, error) {
	dropped := deaths{}
	removed, err := a.removeFound(ctx, queue, search, removal{
		progress: progress,
		unitFor:  func(s *Stored) (commit.Unit, bool) { return s.purge(), true },
		removed:  dropped.add,
	})
	return removed, errors.Join(err, a.releaseGroups(context.WithoutCancel(ctx), dropped))
}

// removeFound applies a removal to one step of a search. After an error, the step is to be repeated.
func (a *Admin) removeFound(ctx context.Context, queue message.Destination, search Search, how removal) (Removed, error) {
	var step Step
	n, err := a.remove(ctx, func(yield func(*Stored, error) bool) {
		var err error
		step, err = a.search(ctx, queue, "", search, func(s *Stored) bool { return yield(s, nil) })
		if err != nil {
			yield(nil, err)
		}
	}, how)
	if err != nil {
		step = Step{Cursor: search.From}
	}
	return Removed{Step: step, Count: n}, err
}

// purge returns the unit that removes the message and counts it as purged.
func (s *Stored) purge() commit.Unit { return commit.Unit{Settles: s.settle("purged")} }

// settle returns the step that removes the message unless a consumer holds it.
// Dropped names the counter that rises, if any.
func (s *Stored) settle(dropped string) []store.Settle {
	return []store.Settle{{Mailbox: s.mailbox, Entry: &s.entry, Dropped: dropped, Result: store.Result{Name: dropped}}}
}

// A removal says what becomes of some messages.
type removal struct {
	unitFor  func(*Stored) (commit.Unit, bool) // a message stays if this reports false
	removed  func(*Stored)                     // follows each unit that succeeded; may be nil
	progress func(int64)                       // gets the running count; may be nil
}

// remove commits a unit for each message that is not in flight, and counts those that succeed.
func (a *Admin) remove(ctx context.Context, messages iter.Seq2[*Stored, error], how removal) (int64, error) {
	var done int64
	var units []commit.Unit
	var subjects []*Stored // beside the units
	var bytes int
	flush := func() error {
		if len(units) == 0 {
			return nil
		}
		batch, stored := units, subjects
		units, subjects, bytes = nil, nil, 0
		if err := a.client().Committer().Run(ctx, batch); err != nil {
			return err
		}
		var failure error
		for i, u := range batch {
			if u.Err == nil {
				done++
			}
			if u.Err == nil && how.removed != nil {
				how.removed(stored[i])
			}
			if u.Err != nil && !errors.Is(u.Err, catalog.ErrLeaseLost) { // a consumer or another operator took it first
				failure = u.Err
			}
		}
		if how.progress != nil {
			how.progress(done)
		}
		return failure
	}
	for s, err := range messages {
		if err != nil {
			return done, errors.Join(err, flush())
		}
		u, ok := how.unitFor(s)
		if !ok || s.State == InFlight {
			continue
		}
		u.Home, err = s.home(ctx)
		if err != nil {
			return done, errors.Join(err, flush())
		}
		if len(units) >= removalsPerCall || bytes >= commit.CallBytes || (len(units) > 0 && units[0].Home.Shard != u.Home.Shard) {
			if err := flush(); err != nil {
				return done, err
			}
		}
		units, subjects, bytes = append(units, u), append(subjects, s), bytes+len(s.entry.Data)
	}
	err := flush()
	return done, err
}

// home returns the partition that holds the message.
func (s *Stored) home(ctx context.Context) (*catalog.Partition, error) {
	for partition := 0; ; partition++ {
		if s.target.Broker.Store.Shard(s.target.Name, partition) == s.mailbox.Shard {
			return s.target.Partition(ctx, partition, s.target.Topic)
		}
	}
}
