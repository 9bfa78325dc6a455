package rig

import (
	"context"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/eilbote/eilbote/listener"
)

// Text is the delivery of a message with a text body.
type Text = listener.Delivery[string]

type handler[T any] struct {
	activation listener.Activation
	handle     func(context.Context, *listener.Delivery[T]) error
}

func (h handler[T]) Activation() listener.Activation { return h.activation }

func (h handler[T]) OnMessage(ctx context.Context, d *listener.Delivery[T]) error {
	return h.handle(ctx, d)
}

// Bind makes an endpoint of a function. Its default name is "handler".
func Bind[T any](a listener.Activation, handle func(context.Context, *listener.Delivery[T]) error) listener.Endpoint {
	return listener.Bind(handler[T]{a, handle}, listener.Activation{Name: a.Name})
}

// Quickly is a redelivery policy with hardly any delay.
func Quickly(attempts int) listener.Redelivery {
	return listener.Redelivery{MaxAttempts: attempts, Delay: time.Millisecond, MaxDelay: time.Millisecond}
}

// Container returns a container that has not started. It stops with the test.
func (r *Rig) Container(config listener.Config, endpoints ...listener.Endpoint) *listener.Container {
	r.t.Helper()
	container, err := listener.New(r.Client, config, endpoints...)
	require.NoError(r.t, err)
	r.t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
		defer cancel()
		require.NoError(r.t, container.Stop(ctx))
	})
	return container
}

// Start starts a container of the app "test".
func (r *Rig) Start(endpoints ...listener.Endpoint) *listener.Container {
	r.t.Helper()
	container := r.Container(listener.Config{App: "test"}, endpoints...)
	require.NoError(r.t, container.Start(r.Context()))
	return container
}

// Listen starts a container with one handler of text.
func (r *Rig) Listen(a listener.Activation, handle func(context.Context, *Text) error) *listener.Container {
	r.t.Helper()
	return r.Start(Bind(a, handle))
}

// Record starts a listener that passes on up to 1,000 deliveries, and then returns what verdict does.
// A nil verdict acknowledges.
func (r *Rig) Record(a listener.Activation, verdict func(context.Context, *Text) error) (<-chan *Text, *listener.Container) {
	r.t.Helper()
	seen := make(chan *Text, 1000)
	return seen, r.Listen(a, func(ctx context.Context, d *Text) error {
		seen <- d
		if verdict == nil {
			return nil
		}
		return verdict(ctx, d)
	})
}

// A Gate holds handlers until it is opened, or the test ends.
type Gate struct {
	opened context.Context
	Open   func()
}

// Gate returns a closed gate.
func (r *Rig) Gate() Gate {
	opened, open := context.WithCancel(r.t.Context())
	return Gate{opened: opened, Open: open}
}

// Pass waits for the gate, whatever becomes of the handler's context.
func (g Gate) Pass(context.Context, *Text) error {
	<-g.opened.Done()
	return nil
}
