package tables

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
)

const (
	// A listing settles IDs once settleAfter of them are unsettled, so a quiet outbox costs no more statements.
	settleAfter = 32
	// Reads settle IDs each time that settleEvery more have been drawn.
	settleEvery = 500
)

// floors spare the reads of an outbox its deleted rows, which PostgreSQL keeps for as long as an
// older snapshot is open. A target's floor is an ID at or below which it has no row, and never will.
//
// IDs become visible out of order, so the last ID that was relayed is no floor. But a transaction
// locks the table before it draws an ID, and holds that lock until it has ended. So an ID is settled,
// with all lower ones, once the transactions that had the lock after it was drawn have ended. A read
// that starts later sees every row up to that ID, and a floor is never raised above it.
type floors struct {
	server string // the run of the server whose IDs these are; if empty, all floors stay 0

	mu      sync.Mutex
	drawn   int64            // the highest ID that is known to be drawn
	claimed int64            // what drawn was when claimSettle last reported true
	settled int64            // the highest ID that is known to be settled
	pending checkpoint       // becomes settled next
	common  int64            // the floor of every target without one of its own
	own     map[string]int64 // by target; nil until the first listing
}

// A checkpoint is an ID, and the transactions that may still commit it or a lower one.
type checkpoint struct {
	id      int64
	writers []string
}

// A floorView is the floors as they were before a query started.
type floorView struct {
	settled, common int64
	own             map[string]int64
}

func (v floorView) of(target string) int64 {
	if floor, ok := v.own[target]; ok {
		return floor
	}
	return v.common
}

func (v floorView) lowest() int64 {
	lowest := v.common
	for _, floor := range v.own {
		lowest = min(lowest, floor)
	}
	return lowest
}

func (f *floors) view() floorView {
	f.mu.Lock()
	defer f.mu.Unlock()
	return floorView{settled: f.settled, common: f.common, own: maps.Clone(f.own)}
}

// viewOf returns a view that holds for one target only.
func (f *floors) viewOf(target string) floorView {
	f.mu.Lock()
	defer f.mu.Unlock()
	return floorView{settled: f.settled, common: floorView{common: f.common, own: f.own}.of(target)}
}

// noteRead takes in the first and the last ID that a read of a target has returned.
func (f *floors) noteRead(before floorView, target string, first, last int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.drawn = max(f.drawn, last)
	if f.own != nil {
		f.own[target] = min(before.settled, first-1)
	}
}

// noteListing takes in the first ID of every target that has rows, and an ID that is drawn.
func (f *floors) noteListing(before floorView, firstIDs map[string]int64, drawn int64) {
	own := make(map[string]int64, len(firstIDs))
	for target, first := range firstIDs {
		own[target] = min(before.settled, first-1)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.drawn, f.common, f.own = max(f.drawn, drawn), before.settled, own
}

// claimSettle reports true once for every settleEvery IDs.
func (f *floors) claimSettle() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	due := f.drawn-f.claimed >= settleEvery
	if due {
		f.claimed = f.drawn
	}
	return due
}

// settle asks which transactions write to the outbox, and settles the IDs that it can. If the query
// fails, the floors stay where they are, which is safe.
func (f *floors) settle(ctx context.Context, t *tables) {
	f.mu.Lock()
	drawn, settled, pending := f.drawn, f.settled, f.pending
	f.mu.Unlock()
	if f.server == "" || drawn-settled < settleAfter {
		return
	}
	writers, err := t.texts(ctx, fmt.Sprintf(t.database.OutboxWriters, Literal(t.outbox)), f.server)
	if err != nil || slices.Contains(writers, "") {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case len(writers) == 0:
		f.settled, f.pending = max(f.settled, drawn), checkpoint{}
	case !slices.ContainsFunc(pending.writers, func(w string) bool { return slices.Contains(writers, w) }):
		f.settled, f.pending = max(f.settled, pending.id), checkpoint{id: drawn, writers: writers}
	}
}
