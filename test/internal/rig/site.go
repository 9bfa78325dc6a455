// Package rig is what the fault tests and the SQL tests share: clients, listeners
// and databases that end with their test.
package rig

import (
	"context"
	"flag"
	"log/slog"
	"strconv"
	"testing"
	"time"

	"github.com/redis/go-redis/v9/logging"
	"github.com/stretchr/testify/require"

	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/internal/testenv"
	"github.com/eilbote/eilbote/listener"
	"github.com/eilbote/eilbote/message"
	"github.com/eilbote/eilbote/tx"
)

// Patience bounds every wait.
const Patience = 30 * time.Second

// The queues that most tests read from and send to.
var (
	In  = message.Queue("in")
	Out = message.Queue("out")
)

// Main is testenv.Main for tests that mostly wait. Unless -parallel is given, it
// runs so many at once.
func Main(m *testing.M, parallel int) {
	flag.Parse()
	given := false
	flag.Visit(func(f *flag.Flag) { given = given || f.Name == "test.parallel" })
	if !given {
		if err := flag.Set("test.parallel", strconv.Itoa(parallel)); err != nil {
			panic(err)
		}
	}
	logging.Disable() // go-redis reports every failed dial
	testenv.Main(m)
}

// A Site stands for one process: a client, and perhaps a database.
type Site struct {
	Config broker.Config
	Client *broker.Client
	Log    *Log
	DB     *tx.Database // set by Attach, like Tx
	Tx     *tx.Manager

	t *testing.T
}

// An Option changes a site's configuration.
type Option func(*broker.Config)

// Via connects through another URL.
func Via(url string) Option { return func(c *broker.Config) { c.URL, c.Redis = url, nil } }

// Lease sets the lease.
func Lease(lease time.Duration) Option { return func(c *broker.Config) { c.Lease = lease } }

// Configure sets the configuration of one destination, and drops that of others.
func Configure(d message.Destination, config broker.DestinationConfig) Option {
	return func(c *broker.Config) { c.Destinations = map[string]broker.DestinationConfig{d.Name(): config} }
}

// Open opens a site in a new namespace.
func Open(t *testing.T, url string, options ...Option) *Site {
	t.Helper()
	return open(t, broker.Config{URL: url, Namespace: testenv.Namespace(t)}, options)
}

// Peer opens another site with the same configuration, and no database.
func (s *Site) Peer(options ...Option) *Site {
	s.t.Helper()
	return open(s.t, s.Config, options)
}

func open(t *testing.T, config broker.Config, options []Option) *Site {
	t.Helper()
	s := &Site{Config: config, Log: NewLog(t), t: t}
	s.Config.Logger = slog.New(slog.NewTextHandler(s.Log, nil))
	for _, option := range options {
		option(&s.Config)
	}
	var err error
	s.Client, err = broker.Open(t.Context(), s.Config)
	require.NoError(t, err)
	t.Cleanup(s.Close)
	return s
}

// Close closes the transaction manager and the client.
func (s *Site) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	if s.Tx != nil {
		require.NoError(s.t, s.Tx.Close(ctx))
	}
	require.NoError(s.t, s.Client.Close(ctx))
}

// Context returns a context that ends with the test, or when Patience runs out.
func Context(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	t.Cleanup(cancel)
	return ctx
}

// Await receives from a channel. What completes "waiting for".
func Await[T any](t *testing.T, what string, c <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-c:
	case <-time.After(Patience):
		t.Fatalf("gave up after %s of waiting for %s", Patience, what)
	}
	return value
}

// A Delivery has a text for its body, like every message here.
type Delivery = listener.Delivery[string]

// Handler makes a handler of a function. By default it listens to In.
type Handler func(ctx context.Context, d *Delivery) error

// Activation has short delays.
func (Handler) Activation() listener.Activation {
	return listener.Activation{Name: "handler", Destination: In, Redelivery: listener.Redelivery{Delay: 10 * time.Millisecond}}
}

// OnMessage calls the function.
func (h Handler) OnMessage(ctx context.Context, d *Delivery) error { return h(ctx, d) }

// BatchHandler is Handler for batches.
type BatchHandler func(ctx context.Context, batch []*Delivery) error

// Activation is that of Handler.
func (BatchHandler) Activation() listener.Activation { return Handler(nil).Activation() }

// OnMessages calls the function.
func (h BatchHandler) OnMessages(ctx context.Context, batch []*Delivery) error { return h(ctx, batch) }

// Listen starts a container with one handler.
func (s *Site) Listen(h Handler, overrides ...listener.Activation) *listener.Container {
	s.t.Helper()
	return s.Start(listener.Bind[string](h, overrides...))
}

// Start starts a container that stops with the test.
func (s *Site) Start(endpoints ...listener.Endpoint) *listener.Container {
	s.t.Helper()
	c, err := listener.New(s.Client, listener.Config{Transactions: s.Tx}, endpoints...)
	require.NoError(s.t, err)
	require.NoError(s.t, c.Start(s.t.Context()))
	s.t.Cleanup(func() { Abort(c) })
	return c
}

// Abort stops a container, and cancels its handlers at once.
func Abort(c *listener.Container) {
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	_ = c.Stop(ended) // it reports the handlers that it cancelled
}

// Effect stores a body, if the site has a database, and sends it to Out.
func (s *Site) Effect(ctx context.Context, body string) error {
	if s.DB != nil {
		if err := Insert(ctx, s.DB, body); err != nil {
			return err
		}
	}
	_, err := s.Client.Send(ctx, Out, body)
	return err
}

// Forward is a Handler that has the Effect of its message.
func (s *Site) Forward(ctx context.Context, d *Delivery) error { return s.Effect(ctx, d.Body) }
