// Package connect_test tests each way to reach a broker, through the public API.
package connect_test

import (
	"context"
	"crypto/rand"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/internal/testenv"
	"github.com/eilbote/eilbote/listener"
	"github.com/eilbote/eilbote/message"
)

func TestMain(m *testing.M) { testenv.Main(m) }

var orders, events, questions = message.Queue("Orders"), message.Topic("Events"), message.Queue("Questions")

// forwarder sends each order on as an event. Its first attempt fails after the send.
type forwarder struct{ client *broker.Client }

func (forwarder) Activation() listener.Activation {
	return listener.Activation{Destination: orders, Redelivery: listener.Redelivery{Delay: time.Millisecond}}
}

func (f forwarder) OnMessage(ctx context.Context, d *listener.Delivery[string]) error {
	if _, err := f.client.Send(ctx, events, d.Body, message.WithProperty("attempt", d.Attempt)); err != nil {
		return err
	}
	if d.Attempt == 1 {
		return errors.New("the first attempt fails")
	}
	return nil
}

type echo struct{ client *broker.Client }

func (echo) Activation() listener.Activation { return listener.Activation{Destination: questions} }

func (e echo) OnMessage(ctx context.Context, d *listener.Delivery[string]) error {
	return e.client.Reply(ctx, d.Header, d.Body)
}

// An app has two listeners and a consumer, so it uses the shared pool and connections of its own.
type app struct {
	client    *broker.Client
	container *listener.Container
	events    *broker.Consumer
}

// bounded returns a context that ends long after any test should have.
func bounded(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), time.Minute)
	t.Cleanup(cancel)
	return ctx
}

func start(t *testing.T, config broker.Config) *app {
	t.Helper()
	ctx := bounded(t)
	client, err := broker.Open(ctx, config)
	require.NoError(t, err)
	t.Cleanup(func() { _ = client.Close(ctx) }) // in case the test fails before stop
	a := &app{client: client}
	a.events, err = client.Consumer(ctx, broker.ConsumerConfig{Destination: events, Subscription: "test"})
	require.NoError(t, err)
	a.container, err = listener.New(client, listener.Config{App: "test"}, listener.Bind(forwarder{client}), listener.Bind(echo{client}))
	require.NoError(t, err)
	require.NoError(t, a.container.Start(ctx))
	t.Cleanup(func() { _ = a.container.Stop(ctx) })
	return a
}

// work sends, has a listener send in its transaction, receives, and asks for a reply.
func (a *app) work(t *testing.T) {
	t.Helper()
	ctx, text := bounded(t), rand.Text()
	_, err := a.client.Send(ctx, orders, text)
	require.NoError(t, err)
	event, err := a.events.Receive(ctx)
	require.NoError(t, err)
	require.Equal(t, text, string(event.Body))
	require.Greater(t, event.Properties["attempt"], int64(1), "the first attempt's send was rolled back")
	require.NoError(t, event.Ack(ctx))

	reply, err := a.client.Request(ctx, questions, text)
	require.NoError(t, err)
	require.Equal(t, text, string(reply.Body))
}

func (a *app) stop(t *testing.T) {
	t.Helper()
	ctx := bounded(t)
	require.NoError(t, a.container.Stop(ctx))
	require.NoError(t, a.events.Close(ctx))
	require.NoError(t, a.client.Close(ctx))
}

// works runs an app from start to stop, in a new namespace.
func works(t *testing.T, config broker.Config) {
	t.Helper()
	config.Namespace = testenv.Namespace(t)
	a := start(t, config)
	a.work(t)
	a.stop(t)
}
