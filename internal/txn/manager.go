package txn

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/eilbote/eilbote/internal/address"
	"github.com/eilbote/eilbote/internal/backoff"
	"github.com/eilbote/eilbote/internal/engine"
)

var errManagerClosed = fmt.Errorf("the transaction manager is closed: %w", engine.ErrClosed)

// A Manager runs transactions, and the outbox relay if it has a database.
type Manager struct {
	client   *engine.Client
	app      string
	database *Database // the rest is nil without one
	outbox   *outbox
	mover    *engine.Mover

	closed atomic.Bool
	stop   context.CancelFunc
	tasks  sync.WaitGroup
}

// BrokerOnly returns a manager without a database, which needs no closing.
func BrokerOnly(client *engine.Client) *Manager { return &Manager{client: client} }

// Open migrates the database, if there is one, and starts its relay.
func Open(ctx context.Context, client *engine.Client, app string, database *Database) (*Manager, error) {
	m := &Manager{client: client, app: app, database: database}
	if app != "" || database != nil {
		if err := address.CheckName("app", app); err != nil {
			return nil, fmt.Errorf("tx.Config.App: %w", err)
		}
		client.SetApp(app)
	}
	if database == nil {
		return m, nil
	}
	id, err := database.migrate(ctx)
	if err != nil {
		return nil, err
	}
	m.outbox = &outbox{database: database, app: app, id: id}
	m.mover = client.NewMover(m.outbox)
	running, stop := context.WithCancel(context.Background())
	m.stop = stop
	m.tasks.Go(func() { m.watch(running) })
	m.tasks.Go(func() { m.prune(running) })
	return m, nil
}

// Close gives the relay a moment to finish, and stops it.
func (m *Manager) Close(ctx context.Context) {
	if m.closed.Swap(true) || m.database == nil {
		return
	}
	m.stop()
	if m.Ready() == nil {
		m.mover.Flush(ctx)
	}
	m.mover.Stop()
	m.tasks.Wait()
}

// Client is the manager's client.
func (m *Manager) Client() *engine.Client { return m.client }

// HasDatabase reports whether transactions span SQL too.
func (m *Manager) HasDatabase() bool { return m.database != nil }

// Mover is the relay of the SQL outbox, or nil.
func (m *Manager) Mover() *engine.Mover { return m.mover }

// Outbox is the SQL outbox. The manager must have a database.
func (m *Manager) Outbox() engine.Outbox { return m.outbox }

// Ready reports why the database is out of reach.
func (m *Manager) Ready() error {
	if m.database == nil {
		return nil
	}
	if err := m.database.fault.Load(); err != nil {
		return fmt.Errorf("the database is out of reach: %w", *err)
	}
	return nil
}

// Outages counts the calls that failed for want of the broker or the database.
func (m *Manager) Outages() int64 {
	if m.database == nil {
		return m.client.Outages()
	}
	return m.client.Outages() + m.database.outages.Load()
}

// watch pings the database, often while it is out of reach.
func (m *Manager) watch(ctx context.Context) {
	d, log := m.database, m.client.Logger()
	ticker := time.NewTicker(2 * time.Second)
	defer ticker.Stop()
	var retry backoff.Retry
	for {
		if retry.Failures == 0 {
			select {
			case <-ticker.C:
			case <-d.faulted:
			case <-ctx.Done():
			}
		}
		ping, cancel := context.WithTimeout(ctx, 5*time.Second)
		err := d.db.PingContext(ping)
		cancel()
		switch {
		case ctx.Err() != nil:
			return
		case err == nil || d.dialect.IsBusy(err):
			if d.fault.Store(nil); retry.Failures > 0 {
				log.Info("the database is back")
			}
			retry.Failures = 0
		default:
			if d.fault.Store(&err); retry.Failures == 0 {
				log.Warn("the database is out of reach; listeners pause until it is back", "error", err)
			}
			retry.Wait(ctx)
		}
	}
}

// Run runs work in the transaction of ctx, or in a new one.
func (m *Manager) Run(ctx context.Context, isolation sql.IsolationLevel, work func(context.Context) error) (err error) {
	if m.closed.Load() {
		return errManagerClosed
	}
	switch outer := ctx.Value(engine.TransactionKey{}).(type) {
	case *Tx:
		return outer.nest(ctx, m, isolation, work)
	case *joined:
		return work(ctx) // its owner decides what a failure means
	}
	t := m.Begin(ctx, true, nil)
	t.isolation = isolation
	failure := errPanic
	defer func() { err = t.Finish(failure) }()
	failure = work(t)
	return nil
}

var errPanic = errors.New("the transaction's function panicked")

// Join returns a context under which sends are inserted through execer.
func (m *Manager) Join(ctx context.Context, execer Execer) context.Context {
	return context.WithValue(ctx, engine.TransactionKey{}, &joined{manager: m, execer: execer})
}

// joined is a SQL transaction that someone else commits.
type joined struct {
	manager *Manager
	execer  Execer
}

func (j *joined) Client() *engine.Client { return j.manager.client }

func (j *joined) Send(ctx context.Context, o *engine.Outgoing) error {
	m := j.manager
	switch {
	case m.database == nil:
		return errors.New("a joined transaction needs an outbox: give the transaction manager a Database")
	case j.execer == nil:
		return errors.New("the joined transaction is nil")
	}
	defer m.mover.Hurry()
	return m.outbox.insert(ctx, j.execer, []*engine.Outgoing{o}, m.client.Now())
}

func (j *joined) Enlist(context.Context, *engine.Delivery) (bool, error) {
	return false, errors.New("a joined transaction cannot acknowledge, because its commit is not seen: receive inside Manager.Run")
}
