package admin

import (
	"cmp"
	"context"
	"fmt"

	"github.com/eilbote/eilbote/internal/engine/catalog"
	"github.com/eilbote/eilbote/internal/engine/commit"
	"github.com/eilbote/eilbote/message"
)

// Replay replays the dead messages in a queue that a selector matches, as ReplayFound does.
// A message whose mailbox is gone makes it fail after it has done the rest.
func (a *Admin) Replay(ctx context.Context, queue message.Destination, selector string, progress func(int64)) (int64, error) {
	parsed, err := message.ParseSelector(selector)
	if err != nil {
		return 0, err
	}
	removed, err := a.ReplayFound(ctx, queue, Search{Selector: parsed}, progress)
	return removed.Count, cmp.Or(err, removed.Stuck)
}

// ReplayFound returns the dead messages that one step of a search finds in a queue to the
// mailboxes in which they died, each exactly once and with fresh attempts. It tells
// progress the running count. A message whose mailbox is gone stays.
func (a *Admin) ReplayFound(ctx context.Context, queue message.Destination, search Search, progress func(int64)) (Removed, error) {
	var stuck int
	var why error
	t, err := a.client().Catalog().ResolveOpen(queue)
	if err != nil {
		return Removed{}, err
	}
	// What dies again while this runs is left for the next replay.
	began := t.Broker.Store.Clock.Millis()
	replayed := map[string]bool{}
	refreshed := map[*catalog.Partition]bool{} // whose subscriptions have been read anew
	revive := func(s *Stored) (commit.Unit, bool) {
		key := s.ID + s.envelope.Origin
		diedAgain := replayed[key] && int64(s.envelope.DeadID.Time()) >= began
		if !s.IsDead() || diedAgain {
			return commit.Unit{}, false
		}
		replayed[key] = true
		o, err := commit.Revive(s.target.Broker, s.entry.Data)
		if err == nil {
			err = o.CheckMailbox(ctx, refreshed)
		}
		if err != nil {
			stuck, why = stuck+1, err
			return commit.Unit{}, false
		}
		return commit.Unit{Settles: s.settle(""), Puts: []*commit.Outgoing{o}}, true
	}
	removed, err := a.removeFound(ctx, queue, search, removal{unitFor: revive, progress: progress})
	if stuck > 0 {
		removed.Stuck = fmt.Errorf("%d message(s) stay in %s: %w", stuck, queue, why)
	}
	return removed, err
}
