package listener

import (
	"context"
	"log/slog"
	"runtime/debug"
	"sync"
	"sync/atomic"

	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/internal/address"
	"github.com/eilbote/eilbote/internal/engine/consume"
	"github.com/eilbote/eilbote/internal/engine/outbox"
	"github.com/eilbote/eilbote/internal/store"
)

// A listener is the workers of one endpoint.
type listener struct {
	Activation
	container *Container
	endpoint  Endpoint
	inbox     consume.Inbox // nil unless its transactions span the database
	log       *slog.Logger
	created   chan struct{}
	// showsMessages is set if a message.Message may be needed after the next is decoded.
	showsMessages bool

	// Set while it is subscribed.
	consumer     *consume.Consumer
	policy       *consume.Policy
	backpressure *outbox.Backpressure

	workers     []worker
	busy        atomic.Int32
	gathering   sync.Mutex  // one worker gathers at a time, so that batches fill
	filling     atomic.Bool // a batch waits for more messages
	subscribing atomic.Bool // the workers wait for the handler's Subscribed
	sizes       sizeLimits
	progress    progress
}

func newListener(c *Container, e Endpoint) *listener {
	l := &listener{Activation: e.withDefaults(c.app), container: c, endpoint: e, created: make(chan struct{}, 1)}
	if l.Transaction == Required && c.transactions.HasDatabase() {
		l.inbox = c.transactions
	}
	l.log = c.client.Logger().With("listener", l.Name)
	return l
}

func (l *listener) subscribe(ctx context.Context) error {
	if l.consumer != nil {
		return nil
	}
	mode, err := store.ModeOf(int(l.Mode))
	if err != nil {
		return err
	}
	config := consume.ConsumerConfig{
		Destination: l.Destination, Subscription: l.Subscription, Mode: mode, Selector: l.Selector, PeerSelectors: l.peerSelectors(),
		Limits:    store.Limits{Concurrency: l.GlobalConcurrency, Rate: l.Rate.Limit, Per: l.Rate.Per, EachGroup: store.Rate(l.GroupRate)},
		HoldGroup: l.HoldGroup, Bodies: l.endpoint.describeBodies(), Backfill: l.Backfill,
		Listener: l.Name, Workers: l.Concurrency, SQL: l.inbox != nil, Context: l.container.handling,
		Created: func() {
			select {
			case l.created <- struct{}{}:
			default:
			}
		},
	}
	if l.Mode == broker.Transient || !l.Destination.IsTopic() {
		config.Fallback = address.Qualified(l.container.app, l.Name)
	}
	l.consumer, err = l.container.client.OpenConsumer(ctx, config)
	if err != nil {
		return err
	}
	filler := outbox.Listener{Name: l.Name, Source: l.consumer.Target()}
	_, filler.Subscription = l.consumer.Source()
	if l.inbox != nil {
		filler.SQL = l.container.transactions.Relay()
	}
	l.policy = consume.NewPolicy(l.consumer, consume.Redelivery(l.Redelivery))
	l.backpressure = l.container.client.Relays().NewBackpressure(filler)
	return nil
}

func (l *listener) unsubscribe(ctx context.Context) {
	l.consumer.Close(ctx)
	l.policy.Close()
	l.backpressure.Close()
}

// start lets the handler hear of a new subscription before its first message.
func (l *listener) start() {
	c := l.container
	l.showsMessages = l.endpoint.showsMessages() || len(c.interceptors) > 0 || c.client.Hooks().SeesReceives()
	l.workers = make([]worker, l.Concurrency)
	l.progress.last.Store(int64(sinceStart()))
	c.watches.Go(func() { l.watch(c.fetching) })
	c.workers.Go(func() {
		select {
		case <-l.created:
			l.subscribing.Store(true)
			l.tellSubscribed()
			l.subscribing.Store(false)
		default:
		}
		for i := range l.workers {
			l.workers[i].listener = l
			c.workers.Go(l.workers[i].work)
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

// tellSubscribed gives the method a goroutine of its own, which it may end.
func (l *listener) tellSubscribed() {
	if l.endpoint.subscribed == nil {
		return
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer func() {
			if r := recover(); r != nil {
				l.log.Error("Subscribed panicked", "panic", r, "stack", string(debug.Stack()))
			}
		}()
		l.endpoint.subscribed(l.container.handling)
	}()
	<-done
}
