package systems

import (
	"context"
	"log/slog"

	"github.com/eilbote/eilbote/bench/harness"
	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/listener"
	"github.com/eilbote/eilbote/message"
)

// eilbote has its default settings, except for the concurrency that all share.
type eilbote struct{ client *broker.Client }

func openEilbote(server harness.Server) (harness.System, error) {
	return openClient(broker.Config{URL: "redis://" + server.Addr})
}

func openClient(config broker.Config) (harness.System, error) {
	config.Logger = slog.New(slog.DiscardHandler)
	client, err := broker.Open(ctx, config)
	return eilbote{client}, err
}

func (e eilbote) Send(queue string, body []byte) error {
	_, err := e.client.Send(ctx, message.Queue(queue), body)
	return err
}

type handler struct {
	client         *broker.Client
	queue, forward string
	see            func([]byte)
}

func (h *handler) Activation() listener.Activation {
	return listener.Activation{Destination: message.Queue(h.queue), Concurrency: harness.Concurrency}
}

func (h *handler) OnMessage(ctx context.Context, d *listener.Delivery[[]byte]) error {
	h.see(d.Body)
	if h.forward == "" {
		return nil
	}
	_, err := h.client.Send(ctx, message.Queue(h.forward), d.Body)
	return err
}

func (e eilbote) Consume(queue, forward string, fn func([]byte)) (func(), error) {
	c, err := listener.New(e.client, listener.Config{}, listener.Bind(&handler{e.client, queue, forward, fn}))
	if err != nil {
		return nil, err
	}
	return func() { harness.Must(c.Stop(ctx)) }, c.Start(ctx)
}

func (e eilbote) Depth(queue string) (int64, error) {
	d, err := e.client.Admin().Depth(ctx, message.Queue(queue), "")
	return d.Ready + d.InFlight + d.Waiting, err
}

func (e eilbote) Close() { harness.Must(e.client.Close(ctx)) }
