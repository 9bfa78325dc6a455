package tables

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/eilbote/eilbote/internal/engine/commit"
	"github.com/eilbote/eilbote/internal/store"
)

// RowsPerInsert is how many sends one statement writes to the outbox.
const RowsPerInsert = 100

// timersSuffix follows the app's name in the rows that set or cancel timers. The first
// release would relay those as messages, and so must not find them.
const timersSuffix = ":timers"

// sqlOutbox implements outbox.Outbox on an app's rows in eilbote_outbox.
type sqlOutbox struct {
	tables  *tables
	app     string // an owner's name
	floors  atomic.Pointer[floors]
	busiest busiestTargets
	hasRows atomic.Bool  // as far as the last read or listing knows
	checked atomic.Int64 // when the floors were last checked, in Unix nanoseconds
}

func newSQLOutbox(t *tables, app string) *sqlOutbox {
	o := &sqlOutbox{tables: t, app: app}
	o.floors.Store(new(floors))
	return o
}

func (o *sqlOutbox) insert(ctx context.Context, into Execer, sends []*commit.Outgoing, now time.Time) error {
	for chunk := range slices.Chunk(sends, RowsPerInsert) {
		var query strings.Builder
		query.WriteString(o.tables.intoOutbox)
		args := append(make([]any, 0, 2+2*len(chunk)), o.app, now.UnixMilli())
		for i, send := range chunk {
			if i > 0 {
				query.WriteString(", ")
			}
			app := "$1"
			if send.IsTimer() {
				app = "CAST($1 AS text) || '" + timersSuffix + "'"
			}
			fmt.Fprintf(&query, "(%s, $2, $%d, $%d)", app, len(args)+1, len(args)+2)
			args = append(args, send.OutboxTarget(), send.Data())
		}
		if _, err := into.ExecContext(ctx, query.String(), args...); err != nil {
			return fmt.Errorf("write to the outbox: %w", o.tables.database.Health.Note(ctx, err))
		}
	}
	return nil
}

func (o *sqlOutbox) Name() string { return "sql:" + o.app }

func (o *sqlOutbox) ID() string { return o.tables.schema.id + " " + o.app }

// Read returns a target's oldest rows, up to 500 or about 4 MB. Timers and other sends
// draw their IDs from one sequence, so they keep one order.
func (o *sqlOutbox) Read(ctx context.Context, target string) ([]store.Record, error) {
	f := o.floors.Load()
	if f.claimSettle() {
		f.settle(ctx, o.tables)
	}
	view := f.viewOf(target)
	page, err := o.readAbove(ctx, target, view.of(target))
	if err != nil || len(page.records) == 0 {
		return nil, err
	}
	o.hasRows.Store(true)
	if page.server == f.server {
		f.noteRead(view, target, page.firstID, page.lastID)
		return page.records, nil
	}
	o.floors.CompareAndSwap(f, &floors{server: page.server})
	if view.of(target) > 0 {
		page, err = o.readAbove(ctx, target, 0)
	}
	return page.records, err
}

// A page is the first rows of a target.
type page struct {
	records         []store.Record
	firstID, lastID int64
	server          string
}

// readAbove has to keep PostgreSQL on the index, although the table's size changes too fast for its
// statistics. So it hides the inner limit from the planner, which then prefers the plan that starts soonest.
func (o *sqlOutbox) readAbove(ctx context.Context, target string, floor int64) (p page, err error) {
	first := func(app, prefix string) string {
		return `SELECT * FROM (
			SELECT id, '` + prefix + `' AS prefix, message FROM ` + o.tables.outbox + `
			WHERE app = ` + app + ` AND target = $2 AND id > $4 ORDER BY id LIMIT (SELECT 500)
		) AS part`
	}
	query := `SELECT prefix, id, message, (SELECT ` + o.tables.serverRun() + `) FROM (
		SELECT *, sum(length(message)) OVER (ORDER BY id) - length(message) AS bytes_before FROM (
			` + first("$1", "") + ` UNION ALL ` + first("$3", store.TimerPosition) + ` ORDER BY id LIMIT 500
		) AS first_rows
	) AS sized WHERE bytes_before < 4000000 ORDER BY id`
	err = o.tables.each(ctx, query, []any{o.app, target, o.app + timersSuffix, floor}, func(rows *sql.Rows) error {
		var r store.Record
		var prefix string
		err := rows.Scan(&prefix, &p.lastID, &r.Data, &p.server)
		r.Position = prefix + strconv.FormatInt(p.lastID, 10)
		p.records, p.firstID = append(p.records, r), cmp.Or(p.firstID, p.lastID)
		return err
	})
	return p, err
}

func (t *tables) serverRun() string { return cmp.Or(t.database.ServerRun, "''") }

// A rowSet is some of a target's rows that have the same app, and so the same start of their positions.
type rowSet struct {
	prefix string
	clause string // selects them, from FROM on
	args   []any
}

// among returns the rows at some positions.
func (o *sqlOutbox) among(target string, positions []string) (sets []rowSet) {
	clause := " FROM " + o.tables.outbox + " WHERE app = $1 AND target = $2 AND id BETWEEN $3 AND $4 AND id " + fmt.Sprintf(o.tables.database.Among, "$5")
	for prefix, app := range map[string]string{"": o.app, store.TimerPosition: o.app + timersSuffix} {
		var ids []int64
		var texts []string
		for _, position := range positions {
			text, ok := strings.CutPrefix(position, prefix)
			if id, err := strconv.ParseInt(text, 10, 64); ok && err == nil {
				ids, texts = append(ids, id), append(texts, text)
			}
		}
		if len(ids) > 0 {
			sets = append(sets, rowSet{prefix, clause, []any{app, target, slices.Min(ids), slices.Max(ids), strings.Join(texts, ",")}})
		}
	}
	return sets
}

func (o *sqlOutbox) Delete(ctx context.Context, target string, positions []string) error {
	for _, set := range o.among(target, positions) {
		if _, err := o.tables.write(ctx, "DELETE"+set.clause, set.args...); err != nil {
			return err
		}
	}
	o.busiest.count(target, len(positions))
	return nil
}

func (o *sqlOutbox) Holds(ctx context.Context, target string, positions []string) (held []string, err error) {
	for _, set := range o.among(target, positions) {
		ids, err := o.tables.texts(ctx, "SELECT id"+set.clause, set.args...)
		if err != nil {
			return nil, err
		}
		for _, id := range ids {
			held = append(held, set.prefix+id)
		}
	}
	return held, nil
}
