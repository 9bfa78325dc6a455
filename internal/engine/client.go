package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/eilbote/eilbote/internal/alert"
	"github.com/eilbote/eilbote/internal/connect"
	"github.com/eilbote/eilbote/internal/engine/catalog"
	"github.com/eilbote/eilbote/internal/engine/commit"
	"github.com/eilbote/eilbote/internal/engine/consume"
	"github.com/eilbote/eilbote/internal/engine/outbox"
	"github.com/eilbote/eilbote/internal/engine/upkeep"
	"github.com/eilbote/eilbote/internal/hook"
	"github.com/eilbote/eilbote/internal/store"
	"github.com/eilbote/eilbote/internal/telemetry"
	"github.com/eilbote/eilbote/message"
)

// A Client wires the parts of the engine together, and knows which consumers are
// open. It is safe for concurrent use.
type Client struct {
	catalog   *catalog.Catalog
	committer *commit.Committer
	relays    *outbox.Relays
	upkeep    *upkeep.Upkeep
	replies   map[*catalog.Broker]*replyQueue // fixed from the start
	closing   sync.Once

	mu           sync.Mutex
	app          string
	consumers    map[*consume.Consumer]struct{}
	onClose      []func()
	offers       []Offer // replaced, never changed
	onClockMoved []func(context.Context)
	sentTo       map[*catalog.Broker][]string                    // as the last presence had it
	listened     map[*catalog.Broker]map[store.Listener]struct{} // since the last presence
}

// Open connects to every broker, starts the heartbeats, and creates the destinations
// that the configuration declares. One broker must be named catalog.DefaultBroker.
func Open(ctx context.Context, config catalog.Config, brokers map[string]connect.Config) (*Client, error) {
	connected, err := catalog.Connect(ctx, config, brokers)
	if err != nil {
		return nil, err
	}
	c := &Client{
		catalog: connected, committer: commit.NewCommitter(connected),
		replies: map[*catalog.Broker]*replyQueue{}, consumers: map[*consume.Consumer]struct{}{}, sentTo: map[*catalog.Broker][]string{},
		listened: map[*catalog.Broker]map[store.Listener]struct{}{},
	}
	c.relays = outbox.NewRelays(c.committer, c.peerWaits)
	c.upkeep = upkeep.NewUpkeep(c.catalog, c.committer, c.relays, c.presence)
	for _, b := range c.catalog.Brokers() {
		c.replies[b] = &replyQueue{opening: make(chan struct{}, 1)}
	}
	err = c.upkeep.Start(ctx)
	if err == nil {
		err = c.catalog.PrepareJournals(ctx)
	}
	if err == nil {
		err = c.catalog.DeclareConfigured(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, c.Close(ctx))
	}
	return c, nil
}

// OnClose has Close call f before it closes any consumer or connection.
func (c *Client) OnClose(f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.onClose = append(c.onClose, f)
}

// Close gives back what consumers hold, deletes temporary destinations and waits
// for sends in flight, as far as ctx and the broker allow. Later calls do nothing.
func (c *Client) Close(ctx context.Context) (err error) {
	c.closing.Do(func() {
		c.catalog.RefuseCalls()
		c.mu.Lock()
		onClose := c.onClose
		c.mu.Unlock()
		for _, f := range onClose {
			f()
		}
		var leaving sync.WaitGroup
		for _, cons := range c.Consumers() {
			leaving.Go(func() { cons.Close(ctx) })
		}
		leaving.Wait()
		c.upkeep.Leave(ctx)
		err = c.catalog.Disconnect()
	})
	return err
}

// Ready returns nil if the last heartbeat reached every broker, and otherwise why not.
func (c *Client) Ready() error {
	if c.catalog.IsClosed() {
		return catalog.ErrClosed
	}
	var errs []error
	for _, b := range c.catalog.Brokers() {
		if err := b.Health.Get(); err != nil {
			errs = append(errs, fmt.Errorf("broker %s is out of reach: %w", b.Server, err))
		}
	}
	return errors.Join(errs...)
}

// Catalog is the client's brokers and destinations.
func (c *Client) Catalog() *catalog.Catalog { return c.catalog }

// Committer is the client's way to change what Redis holds.
func (c *Client) Committer() *commit.Committer { return c.committer }

// Relays is the set of the client's running relays.
func (c *Client) Relays() *outbox.Relays { return c.relays }

// Upkeep is the client's background work.
func (c *Client) Upkeep() *upkeep.Upkeep { return c.upkeep }

// StartRelay starts relaying a SQL outbox.
func (c *Client) StartRelay(o outbox.Outbox) *outbox.Relay {
	return c.relays.StartSQL(c.catalog.Default(), o)
}

// Temporary creates a destination that ends with the client.
func (c *Client) Temporary(ctx context.Context, topic bool) (message.Destination, error) {
	return c.upkeep.CreateTemporary(ctx, c.catalog.Default(), topic)
}

// Alerts is where lasting troubles are raised.
func (c *Client) Alerts() *alert.Set { return c.catalog.Alerts }

// Logger is the client's logger.
func (c *Client) Logger() *slog.Logger { return c.catalog.Logger }

// Telemetry is the client's tracing and metrics.
func (c *Client) Telemetry() *telemetry.Telemetry { return c.catalog.Telemetry }

// Hooks are the client's hooks.
func (c *Client) Hooks() *hook.Chain { return &c.catalog.Hooks }

// Lease is how long a dead process keeps its messages.
func (c *Client) Lease() time.Duration { return c.catalog.Lease }

// MaxBodyBytes bounds the body of a message.
func (c *Client) MaxBodyBytes() int64 { return c.catalog.MaxBodyBytes }

// Namespace is the prefix of the client's keys, on every broker.
func (c *Client) Namespace() string { return c.catalog.Namespace }

// Now is the time on the default broker.
func (c *Client) Now() time.Time { return c.catalog.Default().Store.Clock.Now() }

// SetApp names the app that uses the client, for operators. The first name stays.
func (c *Client) SetApp(app string) {
	c.mu.Lock()
	c.app = cmp.Or(c.app, app)
	c.mu.Unlock()
	c.catalog.Announce()
}

// OnClockMoved has ClockMoved call f. It is for work that follows the broker's clock.
func (c *Client) OnClockMoved(f func(context.Context)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.onClockMoved = append(c.onClockMoved, f)
}

// ClockMoved is for a test that has moved the brokers' clocks.
func (c *Client) ClockMoved(ctx context.Context) error {
	c.mu.Lock()
	hooks := c.onClockMoved
	c.mu.Unlock()
	for _, f := range hooks {
		f(ctx)
	}
	return c.upkeep.Synchronize(ctx)
}
