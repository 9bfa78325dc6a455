package tables

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"strings"

	"github.com/eilbote/eilbote/internal/backoff"
)

const (
	// appsVersion is the version that adds eilbote_apps and eilbote_contact.
	appsVersion = 2
	// newIDPrefix starts the ID of a database whose tables the first release did not create.
	newIDPrefix = "2-"
)

var errMigrationLocked = errors.New("another session holds the migration lock: if that lasts, end the session that pg_locks shows with an advisory lock")

// A Schema is how a database creates and queries Eilbote's tables, and what it can
// tell of them. A query that is empty has no rows.
type Schema struct {
	// Migrations are the statements of each version of the schema, from 1.
	Migrations [][]string
	// TryMigrationLock selects whether its transaction is now the only one that
	// migrates. MigrationPrelude runs next.
	TryMigrationLock string
	MigrationPrelude []string
	// Locate selects the name and the qualified name of each table.
	Locate string
	// StrictIsolation selects a row if the default isolation is above read committed.
	StrictIsolation string
	// MissingGrants selects the rights that the user lacks: privileges, object and user.
	MissingGrants string
	// Risks selects the settings with which a crash loses commits: cause and remedy.
	Risks string
	// Texts selects the values of a comma-separated list, and Among tests a number
	// for being in one. Each has a %s for the list.
	Texts, Among string
	// The next three are for a database whose reads meet deleted rows: see floors. Those with a %s
	// get the outbox's name as a literal.
	//
	// ServerRun is an expression for a text that changes when the server restarts or is replaced.
	// It is empty on a standby.
	ServerRun string
	// LastOutboxID is an expression for the last ID that was drawn, or for NULL if it cannot tell.
	LastOutboxID string
	// OutboxWriters selects a name for each transaction that may hold an ID and has not ended. It
	// selects an empty name if it cannot tell, or if $1 is not the ServerRun.
	OutboxWriters string
	// IsStatementTimeout, if set, reports whether a statement ran into the server's time
	// limit. ExtendStatementTimeout raises that limit for the rest of a transaction.
	IsStatementTimeout     func(error) bool
	ExtendStatementTimeout string
	// IsDenied reports whether a statement failed for want of a right.
	IsDenied func(error) bool
}

// schema is the one row of eilbote_schema.
type schema struct {
	version int
	oldest  int    // the oldest version whose code can use the tables
	id      string // tells this database from all others
}

// isInherited reports whether the first release has created the tables.
func (s schema) isInherited() bool { return !strings.HasPrefix(s.id, newIDPrefix) }

func readSchema(ctx context.Context, q Querier) (s schema, err error) {
	err = q.QueryRowContext(ctx, "SELECT version, oldest_reader, database_id FROM eilbote_schema").Scan(&s.version, &s.oldest, &s.id)
	return s, err
}

// migrate brings the tables up to date. A user who may not do that works with the
// version that is there.
func (t *tables) migrate(ctx context.Context) (schema, error) {
	d := t.database
	s, err := readSchema(ctx, t.database.Pool)
	if err != nil && t.database.Health.SuggestsOutage(err) {
		return s, fmt.Errorf("reach the database: %w", err)
	}
	if err != nil && d.IsDenied(err) {
		return s, t.explainDenial(ctx, "read eilbote_schema", err)
	}
	for err != nil || s.version < len(d.Migrations) {
		err = t.whenFree(ctx, func() (err error) {
			s, err = t.upgrade(ctx)
			return err
		})
		if err != nil && d.IsDenied(err) {
			return t.keepExisting(ctx, err)
		}
		if err != nil {
			return s, fmt.Errorf("create the outbox and inbox tables: %w", err)
		}
	}
	if s.oldest > len(d.Migrations) {
		return s, fmt.Errorf("the outbox and inbox tables need schema version %d and this release has version %d: upgrade Eilbote", s.oldest, len(d.Migrations))
	}
	return s, nil
}

// keepExisting returns the schema that is there after an upgrade was denied.
func (t *tables) keepExisting(ctx context.Context, denial error) (schema, error) {
	s, err := readSchema(ctx, t.database.Pool)
	if err != nil || s.version == 0 {
		return s, t.explainDenial(ctx, "create the outbox and inbox tables", denial)
	}
	return s, nil
}

// whenFree repeats a migration while others or a writer are in its way, until ctx ends.
func (t *tables) whenFree(ctx context.Context, migrate func() error) error {
	var retry backoff.Retry
	var obstacle error
	for {
		err := migrate()
		switch {
		case err == nil:
			return nil
		case errors.Is(err, errMigrationLocked) || t.database.IsBusy(err):
			obstacle = err
		case ctx.Err() == nil || obstacle == nil:
			return err
		}
		waited := retry.Wait(ctx)
		if !waited {
			return fmt.Errorf("%w: %w", ctx.Err(), obstacle)
		}
	}
}

// upgrade raises the schema by one version, unless it is current. It runs read
// committed, to see what the last holder of the lock has done.
func (t *tables) upgrade(ctx context.Context) (s schema, err error) {
	d := t.database
	tx, err := t.beginReadCommitted(ctx)
	if err != nil {
		return s, err
	}
	defer tx.Rollback() //nolint:errcheck // it fails only after the commit, or with an error that is being returned
	if err := lockMigration(ctx, tx, d.TryMigrationLock); err != nil {
		return s, err
	}
	exec := func(statement string, args ...any) {
		if err == nil {
			_, err = tx.ExecContext(ctx, statement, args...)
		}
	}
	for _, statement := range d.MigrationPrelude {
		exec(statement)
	}
	exec("CREATE TABLE IF NOT EXISTS eilbote_schema (version integer NOT NULL, oldest_reader integer NOT NULL, database_id text PRIMARY KEY)")
	if err == nil {
		s, err = readSchema(ctx, tx)
	}
	if errors.Is(err, sql.ErrNoRows) {
		s, err = schema{oldest: 1, id: newIDPrefix + rand.Text()}, nil
		exec("INSERT INTO eilbote_schema VALUES (0, $1, $2)", s.oldest, s.id)
	}
	if s.version < len(d.Migrations) {
		for _, statement := range d.Migrations[s.version] {
			exec(statement)
		}
		s.version++
		exec("UPDATE eilbote_schema SET version = $1", s.version)
	}
	if err != nil {
		return s, err
	}
	return s, tx.Commit()
}

func lockMigration(ctx context.Context, tx Querier, tryLock string) error {
	if tryLock == "" {
		return nil
	}
	var locked bool
	err := tx.QueryRowContext(ctx, tryLock).Scan(&locked)
	if err == nil && !locked {
		return errMigrationLocked
	}
	return err
}
