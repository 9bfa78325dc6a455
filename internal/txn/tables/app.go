// Package tables keeps Eilbote's own tables in a SQL database: eilbote_schema, eilbote_inbox,
// eilbote_outbox, eilbote_apps and eilbote_contact.
//
// An [App] is one app's rows in them. It creates and upgrades the tables, and writes inbox and outbox
// rows in the transactions that it is given. In the background it prunes the inbox, checks the
// database's set-up, and reports outbox rows that nobody relays.
//
// It reaches Redis only through internal/engine and internal/admin. Package txn decides when a
// row is written, and commits it.
package tables

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/eilbote/eilbote/internal/engine"
	"github.com/eilbote/eilbote/internal/engine/commit"
	"github.com/eilbote/eilbote/internal/engine/outbox"
)

// upkeepTimeout bounds Open, and each step of the work in the background.
const upkeepTimeout = 30 * time.Second

// An App is the rows of one app.
type App struct {
	client  *engine.Client
	app     string
	tables  *tables
	owner   owner
	inserts inboxInserts
	outbox  *sqlOutbox
	pruning pruning
}

// Open readies the tables for an app, and reports what is wrong with the database's set-up.
func Open(ctx context.Context, client *engine.Client, app string, database Database) (*App, error) {
	ctx, cancel := context.WithTimeout(ctx, upkeepTimeout)
	defer cancel()
	t, err := openTables(ctx, &database)
	a := &App{client: client, app: app, tables: t}
	if err == nil {
		err = a.register(ctx)
	}
	if errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, errMigrationLocked) {
		return nil, fmt.Errorf("%w; check that the database answers, and that no session holds a lock on Eilbote's tables", err)
	}
	if err != nil {
		return nil, err
	}
	a.inserts = newInboxInserts(t)
	a.outbox = newSQLOutbox(t, a.owner.name)
	a.checkUp(ctx)
	return a, nil
}

// Owner is the name under which the app keeps its rows.
func (a *App) Owner() string { return a.owner.name }

// Outbox is the app's part of eilbote_outbox, as a relay needs it.
func (a *App) Outbox() outbox.Outbox { return a.outbox }

// InsertSends writes outbox rows in a transaction.
func (a *App) InsertSends(ctx context.Context, into Execer, sends []*commit.Outgoing) error {
	return a.outbox.insert(ctx, into, sends, a.client.Now())
}

// CommitSends writes outbox rows in a transaction of their own.
func (a *App) CommitSends(ctx context.Context, sends []*commit.Outgoing) error {
	return a.tables.inTransaction(ctx, func(q Querier) error { return a.InsertSends(ctx, q, sends) })
}
