// Package rig drives a client through its public API for tests of behaviour.
// Its methods fail the test on any error, and wait for at most 30 seconds.
package rig

import (
	"context"
	"flag"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/internal/embedded"
	"github.com/eilbote/eilbote/internal/testenv"
	"github.com/eilbote/eilbote/message"
	"github.com/eilbote/eilbote/tx"
)

const patience = 30 * time.Second

// Main is testenv.Main with more tests at once than there are cores, since most
// of them wait for a clock. The flag -parallel overrides that.
func Main(m *testing.M) {
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	testenv.Main(m)
}

// A Rig is one client, which stands for one process.
type Rig struct {
	Client *broker.Client
	Admin  *broker.Admin
	Config broker.Config

	t *testing.T
}

// Run runs a parallel test on the embedded broker and on Redis.
func Run(t *testing.T, test func(*testing.T, *Rig)) {
	t.Helper()
	t.Parallel()
	testenv.Brokers(t, func(t *testing.T, url string) { test(t, New(t, private(t, url))) })
}

// RunOnAll runs a parallel test on every kind of broker.
func RunOnAll(t *testing.T, test func(*testing.T, *Rig)) {
	t.Helper()
	t.Parallel()
	testenv.AllBrokers(t, func(t *testing.T, url string) { test(t, New(t, private(t, url))) })
}

// private replaces the process's embedded broker with one for this test. It has
// one lock, which parallel tests would keep from each other for seconds.
func private(t *testing.T, url string) string {
	t.Helper()
	if url != embedded.URL {
		return url
	}
	server, err := embedded.Start("", "")
	require.NoError(t, err)
	t.Cleanup(server.Close)
	return server.URL()
}

// New opens a client in a new namespace. It closes with the test.
func New(t *testing.T, url string, changes ...func(*broker.Config)) *Rig {
	t.Helper()
	log := slog.New(slog.NewTextHandler(t.Output(), nil))
	return open(t, broker.Config{URL: url, Namespace: testenv.Namespace(t), Logger: log}, changes)
}

func open(t *testing.T, config broker.Config, changes []func(*broker.Config)) *Rig {
	t.Helper()
	for _, change := range changes {
		change(&config)
	}
	client, err := broker.Open(t.Context(), config)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, client.Close(context.Background())) })
	return &Rig{Client: client, Admin: client.Admin(), Config: config, t: t}
}

// Peer opens another client in the same namespace, with no destinations configured.
func (r *Rig) Peer(changes ...func(*broker.Config)) *Rig {
	r.t.Helper()
	config := r.Config
	config.Destinations = nil
	return open(r.t, config, changes)
}

// Configured opens a peer that configures one destination.
func (r *Rig) Configured(d message.Destination, config broker.DestinationConfig) *Rig {
	r.t.Helper()
	return r.Peer(func(c *broker.Config) { c.Destinations = map[string]broker.DestinationConfig{d.Name(): config} })
}

// Within returns a context that ends after d.
func (r *Rig) Within(d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(r.t.Context(), d)
	r.t.Cleanup(cancel)
	return ctx
}

// Context returns a context for a call that is expected to succeed.
func (r *Rig) Context() context.Context { return r.Within(patience) }

// Send sends one message.
func (r *Rig) Send(to message.Destination, body any, options ...message.Option) message.Header {
	r.t.Helper()
	header, err := r.Client.Send(r.Context(), to, body, options...)
	require.NoError(r.t, err)
	return header
}

// SendTexts sends a message for each text, in order.
func (r *Rig) SendTexts(to message.Destination, texts ...string) {
	r.t.Helper()
	for _, text := range texts {
		r.Send(to, text)
	}
}

// Browse returns the bodies of the ready messages that a selector matches.
func (r *Rig) Browse(queue message.Destination, selector string) []string {
	r.t.Helper()
	var texts []string
	for m, err := range r.Client.Browse(r.Context(), queue, selector) {
		require.NoError(r.t, err)
		texts = append(texts, string(m.Body))
	}
	return texts
}

// Depth returns the depth of a queue or subscription.
func (r *Rig) Depth(d message.Destination, subscription string) broker.Depth {
	r.t.Helper()
	depth, err := r.Admin.Depth(r.Context(), d, subscription)
	require.NoError(r.t, err)
	return depth
}

// Dropped returns the counters of a destination or subscription.
func (r *Rig) Dropped(d message.Destination, subscription string) broker.Dropped {
	r.t.Helper()
	dropped, err := r.Admin.Dropped(r.Context(), d, subscription)
	require.NoError(r.t, err)
	return dropped
}

// AwaitDepth waits until a queue or subscription has the given depth.
func (r *Rig) AwaitDepth(d message.Destination, subscription string, want broker.Depth) {
	r.t.Helper()
	Await(r.t, want, func() broker.Depth { return r.Depth(d, subscription) })
}

// AwaitEmpty waits until a queue or subscription holds nothing.
func (r *Rig) AwaitEmpty(d message.Destination, subscription string) {
	r.t.Helper()
	r.AwaitDepth(d, subscription, broker.Depth{})
}

// AwaitDropped waits until the counters have the given values.
func (r *Rig) AwaitDropped(d message.Destination, subscription string, want broker.Dropped) {
	r.t.Helper()
	Await(r.t, want, func() broker.Dropped { return r.Dropped(d, subscription) })
}

// Transactions opens a manager whose transactions span the broker only.
func (r *Rig) Transactions() *tx.Manager {
	r.t.Helper()
	manager, err := tx.Open(r.Context(), r.Client, tx.Config{App: "test"})
	require.NoError(r.t, err)
	r.t.Cleanup(func() { require.NoError(r.t, manager.Close(context.Background())) })
	return manager
}

// Await polls until read returns want, and otherwise fails with the last value.
func Await[T comparable](t *testing.T, want T, read func() T) {
	t.Helper()
	have := read()
	for end := time.Now().Add(patience); have != want && time.Now().Before(end); have = read() {
		time.Sleep(15 * time.Millisecond)
	}
	require.Equal(t, want, have)
}

// Next waits for a value.
func Next[T any](t *testing.T, values <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-values:
	case <-time.After(patience):
		t.Fatalf("no %T came within %s", value, patience)
	}
	return value
}

// Outlive waits until an instant that a header names has passed.
func Outlive(instant time.Time) { time.Sleep(time.Until(instant) + 5*time.Millisecond) }
