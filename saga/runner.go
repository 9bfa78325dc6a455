package saga

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/internal/address"
	"github.com/eilbote/eilbote/internal/engine"
	"github.com/eilbote/eilbote/internal/engine/catalog"
	"github.com/eilbote/eilbote/internal/overlay"
	"github.com/eilbote/eilbote/internal/sagastore"
	"github.com/eilbote/eilbote/internal/txn"
	"github.com/eilbote/eilbote/message"
	"github.com/eilbote/eilbote/tx"
)

// A Runner holds a saga's listeners, and reads its instances. It is safe for concurrent use. Its
// work in the background ends when its manager closes.
type Runner[S any] struct {
	config   Config
	upgrader Upgrader[S] // may be nil
	client   *engine.Client
	manager  *txn.Manager
	store    *sagastore.Store

	// queue gets the replies, the timers, and the parked messages when it is their turn.
	queue       message.Destination
	queueTarget catalog.Target
	sources     []*source[S]
	notices     *source[S]
	named       map[stepID]*Step[S] // the steps without a From
	watch       watch
}

// Open checks the saga, and creates or upgrades the tables, which is safe while other instances
// do the same. The manager needs a database.
func Open[S any](ctx context.Context, client *broker.Client, manager *tx.Manager, s Saga[S]) (*Runner[S], error) {
	if s == nil || client == nil || manager == nil {
		return nil, errors.New("saga.Open needs a client, a manager and a saga: one of them is nil")
	}
	r := &Runner[S]{
		config: s.Config().withDefaults(overlay.TypeName(s)), client: (*engine.Client)(client), manager: (*txn.Manager)(manager),
		named: map[stepID]*Step[S]{},
	}
	r.upgrader, _ = s.(Upgrader[S])
	if err := r.open(ctx, slices.Clone(s.Steps())); err != nil {
		return nil, fmt.Errorf("saga %s: %w", r.config.Name, err)
	}
	return r, nil
}

func (r *Runner[S]) open(ctx context.Context, steps []Step[S]) (err error) {
	switch {
	case !r.manager.HasDatabase():
		return errors.New("its state needs a database: give the transaction manager one, or with package framework provide a *tx.Database")
	case r.manager.Client() != r.client:
		return errors.New("the transaction manager belongs to another client: open it with the saga's")
	}
	if err := errors.Join(r.config.check(), checkState[S](), checkSteps(steps)); err != nil {
		return err
	}
	r.queue = message.Queue(address.Qualified(r.manager.App(), r.config.Name))
	r.queueTarget, err = r.client.Catalog().ResolveOpen(r.queue)
	if err != nil {
		return err
	}
	if err := r.addSources(steps); err != nil {
		return err
	}
	for i := range steps {
		if !steps[i].hasFrom() {
			r.named[steps[i].id] = &steps[i]
		}
	}
	r.store, err = sagastore.Open(ctx, r.manager, r.config.Name, min(timerPatience, r.config.MaxWait))
	if err != nil {
		return err
	}
	serve, err := r.client.OpenOffer(ctx, r.manager.App(), r.config.Name, r.answer)
	if err != nil {
		return err
	}
	r.manager.Go(serve)
	r.manager.Go(r.keepWatch)
	r.client.OnClockMoved(r.lookAround)
	return nil
}

// Status is an instance as its last step has left it.
type Status[S any] struct {
	State S
	// Outcome is empty until the instance has ended.
	Outcome          string
	Started, Changed time.Time
}

// Get reads an instance, in the transaction of ctx if there is one. It fails with broker.ErrNotFound
// if the instance has not started, or has been pruned.
func (r *Runner[S]) Get(ctx context.Context, key string) (Status[S], error) {
	row, err := r.get(ctx, key)
	if err == nil && !row.HasStarted() {
		err = &notFoundError{key}
	}
	var state S
	if err == nil {
		state, err = r.decode(row)
	}
	if err != nil {
		return Status[S]{}, fmt.Errorf("saga %s: %w", r.config.Name, err)
	}
	return Status[S]{State: state, Outcome: row.Outcome, Started: time.UnixMilli(row.Started), Changed: time.UnixMilli(row.Changed)}, nil
}

// get fails with a notFoundError if the key has no row.
func (r *Runner[S]) get(ctx context.Context, key string) (*sagastore.Instance, error) {
	if checkKey(key) != nil {
		return nil, &notFoundError{key}
	}
	row, err := r.store.Get(ctx, key)
	if row == nil && err == nil {
		return nil, &notFoundError{key}
	}
	return row, err
}

func checkKey(key string) error { return checkText("the key", key, mostKeyBytes) }

type notFoundError struct{ key string }

func (e *notFoundError) Error() string { return fmt.Sprintf("no instance has the key %.100q", e.key) }
func (e *notFoundError) Unwrap() error { return broker.ErrNotFound }

// decode returns an instance's state, which is zero before its start.
func (r *Runner[S]) decode(row *sagastore.Instance) (state S, err error) {
	switch {
	case !row.HasStarted():
	case row.Version > r.config.Version:
		err = fmt.Errorf("this process has version %d", r.config.Version)
	case row.Version < r.config.Version && r.upgrader != nil:
		state, err = r.upgrader.Upgrade(row.Version, row.State)
	default:
		err = json.Unmarshal(row.State, &state)
	}
	if err != nil {
		return state, fmt.Errorf("read the state of %q, which has version %d: %w", row.Key, row.Version, err)
	}
	return state, nil
}

func (r *Runner[S]) now() int64 { return r.client.Now().UnixMilli() }
