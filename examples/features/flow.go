package main

import (
	"context"
	"fmt"
	"io"

	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/listener"
	"github.com/eilbote/eilbote/message"
)

var texts = message.Queue("Texts")

// sendText calls a gateway that takes one call at a time, and five a second.
type sendText struct{ lines chan<- string }

func (sendText) Activation() listener.Activation {
	return listener.Activation{Destination: texts, GlobalConcurrency: 1, Rate: listener.Rate{Limit: 5}}
}

func (h sendText) OnMessage(_ context.Context, d *listener.Delivery[int]) error {
	h.lines <- fmt.Sprint("sent text ", d.Body)
	return nil
}

func showFlow(ctx context.Context, client *broker.Client, out io.Writer) error {
	const count = 4
	for n := range count {
		if _, err := client.Send(ctx, texts, n+1); err != nil {
			return err
		}
	}
	admin, lines := client.Admin(), make(chan string, count)
	if err := admin.Pause(ctx, texts, ""); err != nil {
		return err
	}
	return whileListening(ctx, client, func() error {
		depth, err := admin.Depth(ctx, texts, "")
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "paused: %d ready, %d in flight\n", depth.Ready, depth.InFlight)
		if err := admin.Resume(ctx, texts, ""); err != nil {
			return err
		}
		return report(ctx, out, lines, count)
	}, listener.Bind(sendText{lines}))
}
