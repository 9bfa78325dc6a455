// Command features shows one feature at a time, on the embedded broker:
//
//	go run ./examples/features groups
//
// Without a name it lists them. The simpler features are the Example tests of
// packages broker, listener, tx and tx/sqlite.
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/listener"
	"github.com/eilbote/eilbote/message"
)

type feature struct {
	about string
	show  func(ctx context.Context, client *broker.Client, out io.Writer) error
}

var features = map[string]feature{
	"flow":     {"pause, rate and concurrency, for all processes at once", showFlow},
	"groups":   {"order per key, through a retry", showGroups},
	"protobuf": {"a codec in place of JSON", showProtobuf},
	"request":  {"request and reply, with one answer and with many", showRequest},
}

func main() {
	if err := run(context.Background(), os.Args[1:], os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, out io.Writer) error {
	if len(args) != 1 || features[args[0]].show == nil {
		usage := []string{"name one feature:"}
		for _, name := range slices.Sorted(maps.Keys(features)) {
			usage = append(usage, fmt.Sprintf("  %-9s %s", name, features[name].about))
		}
		return errors.New(strings.Join(usage, "\n"))
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	client, err := broker.Open(ctx, broker.Config{
		URL:       "embedded",
		Namespace: rand.Text(),
		Codecs:    []message.Codec{Protobuf{}},
		Logger:    slog.New(slog.DiscardHandler),
	})
	if err != nil {
		return err
	}
	return errors.Join(features[args[0]].show(ctx, client, out), client.Close(ctx))
}

// whileListening runs work while a container drives the endpoints.
func whileListening(ctx context.Context, client *broker.Client, work func() error, endpoints ...listener.Endpoint) error {
	container, err := listener.New(client, listener.Config{App: "features"}, endpoints...)
	if err != nil {
		return err
	}
	if err := container.Start(ctx); err != nil {
		return err
	}
	return errors.Join(work(), container.Stop(ctx))
}

// report prints the next n lines that handlers have to tell.
func report(ctx context.Context, out io.Writer, lines <-chan string, n int) error {
	for range n {
		select {
		case line := <-lines:
			fmt.Fprintln(out, line)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
