package tables

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/eilbote/eilbote/internal/store"
)

const (
	// checkFloorsEvery is how often a listing starts at the first row. That finds the rows
	// that someone has inserted with IDs of their own.
	checkFloorsEvery = time.Minute
	// mostBusyTargets is for how many targets a listing jumps to the floor.
	mostBusyTargets = 16
)

// A listing is what an app has in the outbox.
type listing struct {
	backlogs []store.OutboxBacklog
	firstIDs map[string]int64 // by target
	lastID   int64            // of all rows
	sequence sql.NullInt64    // the last ID that was drawn, if the database tells
	server   string
}

func (o *sqlOutbox) Backlogs(ctx context.Context) ([]store.OutboxBacklog, error) {
	f := o.floors.Load()
	f.settle(ctx, o.tables)
	view := f.view()
	from := view
	if now := time.Now().UnixNano(); now-o.checked.Load() > int64(checkFloorsEvery) {
		o.checked.Store(now)
		from = floorView{}
	}
	l, err := o.list(ctx, from)
	if err != nil {
		return nil, err
	}
	if l.server != f.server || l.contradicts(view) {
		fresh := &floors{server: l.server}
		o.floors.CompareAndSwap(f, fresh)
		if from.settled > 0 {
			l, err = o.list(ctx, floorView{})
		}
		f, view = fresh, floorView{}
	}
	if err != nil {
		return nil, err
	}
	if l.server == f.server {
		f.noteListing(view, l.firstIDs, max(l.lastID, l.sequence.Int64))
	}
	o.hasRows.Store(len(l.backlogs) > 0)
	return l.backlogs, nil
}

// contradicts reports whether the sequence has been set back, or a row lies below its floor.
func (l listing) contradicts(v floorView) bool {
	for target, first := range l.firstIDs {
		if first <= v.of(target) {
			return true
		}
	}
	return l.sequence.Valid && l.sequence.Int64 < v.settled
}

// list counts the rows above the floors. The index leads with the target, so the query cuts it into
// ranges that each start at the floor of a busy target. The deleted rows of other targets are passed
// over in the index, without a visit to the table.
func (o *sqlOutbox) list(ctx context.Context, from floorView) (l listing, err error) {
	t := o.tables
	args := []any{o.app, o.app + timersSuffix, from.lowest()}
	var parts []string
	add := func(bounds string) {
		parts = append(parts, "SELECT target, count(*), min(created_at), min(id), max(id) FROM "+t.outbox+
			" WHERE app IN ($1, $2) AND id > $3"+bounds+" GROUP BY target")
	}
	var start string
	if from.settled > 0 {
		for _, target := range o.busiest.sorted() {
			args = append(args, target, from.of(target))
			add(fmt.Sprintf("%s AND target < $%d", start, len(args)-1))
			start = fmt.Sprintf(" AND (target, id) > ($%d, $%d)", len(args)-1, len(args))
		}
	}
	add(start)
	sequence := "NULL"
	if t.database.LastOutboxID != "" {
		sequence = fmt.Sprintf(t.database.LastOutboxID, Literal(t.outbox))
	}
	// A row with a count of 0 describes the server.
	parts = append(parts, "SELECT "+t.serverRun()+", 0, 0, 0, "+sequence)
	scan := func(rows *sql.Rows) error {
		var b store.OutboxBacklog
		var oldest, first int64
		var last sql.NullInt64
		err := rows.Scan(&b.Target, &b.Length, &oldest, &first, &last)
		if b.Length == 0 {
			l.server, l.sequence = b.Target, last
			return err
		}
		b.Oldest = time.UnixMilli(oldest)
		l.backlogs, l.firstIDs[b.Target], l.lastID = append(l.backlogs, b), first, max(l.lastID, last.Int64)
		return err
	}
	err = t.retryOnTimeout(ctx, func(q Querier) error {
		l = listing{firstIDs: map[string]int64{}}
		return t.database.each(ctx, q, strings.Join(parts, " UNION ALL "), args, scan)
	})
	return l, err
}

// busiestTargets knows roughly for which targets this process has deleted the most rows.
type busiestTargets struct {
	mu      sync.Mutex
	deleted map[string]int
}

func (b *busiestTargets) count(target string, rows int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.deleted == nil {
		b.deleted = map[string]int{}
	}
	b.deleted[target] += rows
	if len(b.deleted) > 64*mostBusyTargets {
		top := b.top()
		maps.DeleteFunc(b.deleted, func(target string, _ int) bool { return !slices.Contains(top, target) })
	}
}

func (b *busiestTargets) top() []string {
	targets := slices.SortedFunc(maps.Keys(b.deleted), func(x, y string) int { return cmp.Compare(b.deleted[y], b.deleted[x]) })
	return targets[:min(len(targets), mostBusyTargets)]
}

// sorted returns them in the order of the index, which compares bytes.
func (b *busiestTargets) sorted() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Sorted(slices.Values(b.top()))
}
