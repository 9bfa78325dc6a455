// Package sagastore keeps the instances of sagas in SQL. It owns the tables eilbote_sagas,
// eilbote_saga_messages, eilbote_saga_history and eilbote_saga_schema, which docs/storage.md
// describes, and decides nothing: package saga does.
//
// Each call joins the transaction of its context. Times are milliseconds on the broker's clock.
// A transaction locks an instance before any of its other rows, so that none can deadlock.
package sagastore

import (
	"context"
	"database/sql"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/eilbote/eilbote/internal/txn"
	"github.com/eilbote/eilbote/tx"
)

// migrations are the statements of each version, for PostgreSQL. They run with the schema of
// the outbox first in the search path.
var migrations = [][]string{{
	`CREATE TABLE eilbote_sagas (
		app        text COLLATE "C" NOT NULL,
		saga       text COLLATE "C" NOT NULL,
		saga_key   text COLLATE "C" NOT NULL,
		state      text,
		version    integer NOT NULL DEFAULT 0,
		outcome    text NOT NULL DEFAULT '',
		progress   text NOT NULL DEFAULT '{}',
		events     bigint NOT NULL DEFAULT 0,
		started_at bigint NOT NULL DEFAULT 0,
		changed_at bigint NOT NULL,
		idle_since bigint,
		due_at     bigint,
		PRIMARY KEY (app, saga, saga_key))`,
	`CREATE INDEX eilbote_sagas_idle ON eilbote_sagas (app, saga, idle_since) WHERE idle_since IS NOT NULL`,
	`CREATE INDEX eilbote_sagas_due ON eilbote_sagas (app, saga, due_at) WHERE due_at IS NOT NULL`,
	`CREATE TABLE eilbote_saga_messages (
		app        text COLLATE "C" NOT NULL,
		saga       text COLLATE "C" NOT NULL,
		message_id text COLLATE "C" NOT NULL,
		kind       text COLLATE "C" NOT NULL,
		saga_key   text COLLATE "C" NOT NULL,
		event      bigint NOT NULL,
		step       text NOT NULL,
		status     text NOT NULL,
		since      bigint NOT NULL,
		stuck_at   bigint,
		error      text NOT NULL,
		message    bytea,
		PRIMARY KEY (message_id, kind, app, saga))`,
	`CREATE INDEX eilbote_saga_messages_instance ON eilbote_saga_messages (app, saga, saga_key, kind, event)`,
	`CREATE INDEX eilbote_saga_messages_stuck ON eilbote_saga_messages (app, saga, stuck_at) WHERE stuck_at IS NOT NULL`,
	`CREATE TABLE eilbote_saga_history (
		app         text COLLATE "C" NOT NULL,
		saga        text COLLATE "C" NOT NULL,
		saga_key    text COLLATE "C" NOT NULL,
		event       bigint NOT NULL,
		happened_at bigint NOT NULL,
		step        text NOT NULL,
		result      text NOT NULL,
		message_id  text NOT NULL,
		PRIMARY KEY (app, saga, saga_key, event))`,
}}

var forSQLite = strings.NewReplacer(` COLLATE "C"`, "", "bytea", "blob")

// A Store is the rows of one saga of one app. In its statements, $1 and $2 name those two.
type Store struct {
	db                           *tx.Database
	app, saga                    string
	instances, messages, history string // the tables
	forUpdate, skipLocked        string // empty for SQLite, where a transaction locks all
	timerPatience                int64
}

// Open creates or upgrades the tables. The manager must have a database. A timer that is overdue by
// timerPatience makes its instance stuck.
func Open(ctx context.Context, m *txn.Manager, saga string, timerPatience time.Duration) (*Store, error) {
	if err := m.CheckOpen(); err != nil {
		return nil, err
	}
	prefix := m.Tables().Prefix()
	s := &Store{
		db: (*tx.Database)(m.Database()), app: m.Tables().Owner(), saga: saga, forUpdate: " FOR UPDATE", skipLocked: " SKIP LOCKED",
		instances: prefix + "eilbote_sagas", messages: prefix + "eilbote_saga_messages", history: prefix + "eilbote_saga_history",
		timerPatience: timerPatience.Milliseconds(),
	}
	statements := migrations
	if m.Dialect().SingleWriter {
		s.forUpdate, s.skipLocked, statements = "", "", make([][]string, len(migrations))
		for version := range migrations {
			for _, statement := range migrations[version] {
				statements[version] = append(statements[version], forSQLite.Replace(statement))
			}
		}
	}
	if err := m.Tables().Extend(ctx, "eilbote_saga_schema", statements); err != nil {
		return nil, fmt.Errorf("create the tables of sagas: %w", err)
	}
	return s, nil
}

// ours is the condition for the store's own rows.
const ours = " WHERE app = $1 AND saga = $2"

// exec returns how many rows the statement has changed.
func (s *Store) exec(ctx context.Context, statement string, args ...any) (int64, error) {
	result, err := s.db.ExecContext(ctx, statement, append([]any{s.app, s.saga}, args...)...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

// execByCommit is exec for a change that its own transaction does not read again.
func (s *Store) execByCommit(ctx context.Context, statement string, args ...any) error {
	return (*txn.Database)(s.db).ExecByCommit(ctx, statement, append([]any{s.app, s.saga}, args...)...)
}

// query returns what scan makes of each row.
func query[T any](ctx context.Context, s *Store, scan func(*sql.Rows) (T, error), statement string, args ...any) (all []T, err error) {
	rows, err := s.db.QueryContext(ctx, statement, append([]any{s.app, s.saga}, args...)...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		value, err := scan(rows)
		if err != nil {
			return nil, err
		}
		all = append(all, value)
	}
	return all, (*txn.Database)(s.db).Outcome(ctx, rows.Err())
}

// first returns the first of a query's results, or nil.
func first[T any](all []*T, err error) (*T, error) {
	if len(all) == 0 {
		return nil, err
	}
	return all[0], err
}

func scanText(rows *sql.Rows) (text string, err error) {
	err = rows.Scan(&text)
	return text, err
}

// placeholders returns "$from, …" for n values.
func placeholders(from, n int) string {
	names := make([]string, n)
	for i := range names {
		names[i] = "$" + strconv.Itoa(from+i)
	}
	return strings.Join(names, ", ")
}

// orNull stores 0 as NULL, which keeps a row out of a partial index.
func orNull(at int64) sql.NullInt64 { return sql.NullInt64{Int64: at, Valid: at != 0} }

// zeroIfNull reads what orNull has stored.
type zeroIfNull int64

func (z *zeroIfNull) Scan(value any) error {
	var at sql.NullInt64
	err := at.Scan(value)
	*z = zeroIfNull(at.Int64)
	return err
}

// asText makes any string fit a column of text.
func asText(s string) string {
	return strings.ToValidUTF8(strings.ReplaceAll(s, "\x00", "\uFFFD"), "\uFFFD")
}
