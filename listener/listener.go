package listener

import (
	"context"
	"log/slog"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/internal/backoff"
	"github.com/eilbote/eilbote/internal/engine"
	"github.com/eilbote/eilbote/internal/store"
)

// holdPoll is how often a listener that is held up looks whether it may go on.
const holdPoll = 50 * time.Millisecond

// A listener is the workers of one endpoint.
type listener struct {
	Activation
	container *Container
	endpoint  Endpoint
	sql       bool // its transactions span the database
	log       *slog.Logger
	feed      *engine.Feed
	created   chan struct{}
	busy      atomic.Int32
	gathering sync.Mutex // one worker gathers at a time, so that batches fill
}

func newListener(c *Container, e Endpoint) *listener {
	l := &listener{Activation: e.withDefaults(), container: c, endpoint: e, created: make(chan struct{}, 1)}
	l.sql = l.Transaction == Required && c.transactions.HasDatabase()
	l.log = c.client.Logger().With("listener", l.Name)
	return l
}

func (l *listener) subscribe(ctx context.Context) error {
	if l.feed != nil {
		return nil
	}
	mode, err := store.ModeOf(int(l.Mode))
	if err != nil {
		return err
	}
	config := engine.FeedConfig{
		Destination: l.Destination, Subscription: l.Subscription, Mode: mode, Selector: l.Selector,
		Limits:   store.Limits{Concurrency: l.GlobalConcurrency, Rate: l.Rate.Limit, Per: l.Rate.Per},
		Listener: l.Name, Workers: l.Concurrency, SQL: l.sql, Context: l.container.handling,
		Created: func() {
			select {
			case l.created <- struct{}{}:
			default:
			}
		},
	}
	if l.Mode == broker.Transient || !l.Destination.IsTopic() {
		config.Fallback = strings.TrimPrefix(l.container.app+"."+l.Name, ".")
	}
	l.feed, err = l.container.client.OpenFeed(ctx, config)
	return err
}

// start lets the handler hear of a new subscription before its first message.
func (l *listener) start() {
	c := l.container
	c.workers.Go(func() {
		select {
		case <-l.created:
			l.tellSubscribed()
		default:
		}
		for range l.Concurrency {
			c.workers.Go(l.work)
		}
		for l.endpoint.subscribed != nil {
			select {
			case <-l.created:
				l.tellSubscribed()
			case <-c.fetching.Done():
				return
			}
		}
	})
}

func (l *listener) tellSubscribed() {
	defer func() {
		if r := recover(); r != nil {
			l.log.Error("Subscribed panicked", "panic", r, "stack", string(debug.Stack()))
		}
	}()
	if l.endpoint.subscribed != nil {
		l.endpoint.subscribed(l.container.handling)
	}
}

func (l *listener) work() {
	for l.awaitClearance() {
		batch, err := l.gather()
		if err != nil {
			return
		}
		started := time.Now()
		l.process(batch)
		l.feed.Handled(len(batch), time.Since(started))
	}
}

// awaitClearance holds a worker while the database is out of reach or an outbox
// is long. It reports false when the container stops.
func (l *listener) awaitClearance() bool {
	c := l.container
	var outbox *engine.Mover
	if l.sql {
		outbox = c.transactions.Mover()
	}
	for c.transactions.Ready() != nil || l.feed.IsCongested(outbox) {
		if !backoff.Sleep(c.fetching, holdPoll) {
			return false
		}
	}
	return true
}

func (l *listener) gather() ([]*engine.Delivery, error) {
	ctx := l.container.fetching
	if !l.endpoint.batches {
		return l.feed.Take(ctx, make([]*engine.Delivery, 0, 1))
	}
	l.gathering.Lock()
	defer l.gathering.Unlock()
	batch, err := l.feed.Take(ctx, make([]*engine.Delivery, 0, l.Batch.Size))
	if err != nil || l.Batch.Wait == 0 {
		return batch, err
	}
	ctx, cancel := context.WithTimeout(ctx, l.Batch.Wait)
	defer cancel()
	for err == nil && len(batch) < cap(batch) {
		batch, err = l.feed.Take(ctx, batch)
	}
	return batch, nil
}
