package main

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/listener"
	"github.com/eilbote/eilbote/message"
)

var ledger = message.Queue("Ledger")

// book has ten workers, and yet takes an account's entries one at a time.
type book struct{ lines chan<- string }

func (book) Activation() listener.Activation { return listener.Activation{Destination: ledger} }

func (h book) OnMessage(_ context.Context, d *listener.Delivery[string]) error {
	if d.Body == "deposit" && d.Attempt == 1 {
		h.lines <- d.Group + ": deposit failed, and the rest waits for it"
		return listener.RetryAfter(100*time.Millisecond, errors.New("the account is locked"))
	}
	h.lines <- d.Group + ": " + d.Body
	return nil
}

func showGroups(ctx context.Context, client *broker.Client, out io.Writer) error {
	for _, entry := range []string{"open", "deposit", "withdraw", "close"} {
		if _, err := client.Send(ctx, ledger, entry, message.WithGroup("account-7")); err != nil {
			return err
		}
	}
	lines := make(chan string, 5)
	return whileListening(ctx, client, func() error { return report(ctx, out, lines, 5) }, listener.Bind(book{lines}))
}
