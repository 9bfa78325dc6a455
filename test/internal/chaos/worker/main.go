// Command worker is one process of the chaos run's pipeline. It uses Eilbote through the public API only.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/test/internal/chaos/protocol"
)

const (
	drain      = 5 * time.Second
	startAgain = 200 * time.Millisecond
)

type worker struct {
	protocol.Settings
	client *broker.Client
	stops  []func(context.Context) error

	outputMu sync.Mutex
	output   *json.Encoder
	trap     atomic.Pointer[chan struct{}] // holds the next order until it is closed
}

func main() {
	input, w := json.NewDecoder(os.Stdin), &worker{output: json.NewEncoder(os.Stdout)}
	if err := input.Decode(&w.Settings); err != nil {
		slog.Error("the chaos run starts this program and gives it its settings", "error", err)
		os.Exit(2)
	}
	ctx, orphaned := context.WithCancel(context.Background())
	commands := make(chan protocol.Command)
	go func() {
		defer close(commands)
		defer orphaned()
		for {
			var c protocol.Command
			if input.Decode(&c) != nil {
				return
			}
			commands <- c
		}
	}()
	// A start fails while a server is down, and a supervisor would try again.
	for err := w.start(ctx); err != nil && ctx.Err() == nil; err = w.start(ctx) {
		slog.Warn("cannot start", "error", errors.Join(err, w.stop()))
		time.Sleep(startAgain)
	}
	w.tell(protocol.Event{Ready: true})
	w.obey(commands)
	if err := w.stop(); err != nil {
		slog.Warn("stopped uncleanly", "error", err)
	}
}

func (w *worker) obey(commands <-chan protocol.Command) {
	var release chan struct{}
	for c := range commands {
		switch {
		case c.Send != nil:
			go w.submit(*c.Send)
		case c.Hold:
			release = make(chan struct{})
			w.trap.Store(new(release))
		case c.Release && release != nil:
			w.trap.Store(nil)
			close(release)
			release = nil
		}
	}
}

// pass is where an order is held, if the run has asked for one.
func (w *worker) pass(o protocol.Order) {
	if release := w.trap.Swap(nil); release != nil {
		w.tell(protocol.Event{Held: true, Number: o.Number})
		<-*release
	}
}

func (w *worker) tell(e protocol.Event) {
	w.outputMu.Lock()
	defer w.outputMu.Unlock()
	_ = w.output.Encode(e) // fails only if the run is gone, and then the input ends too
}

func (w *worker) stop() (err error) {
	ctx, cancel := context.WithTimeout(context.Background(), drain)
	defer cancel()
	for ; len(w.stops) > 0; w.stops = w.stops[:len(w.stops)-1] {
		err = errors.Join(err, w.stops[len(w.stops)-1](ctx))
	}
	return err
}
