package engine

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"math/rand/v2"

	"golang.org/x/sync/semaphore"

	"github.com/eilbote/eilbote/message"
)

// SendAll sends in order, and returns how many were accepted before any error.
func (c *Client) SendAll(ctx context.Context, to message.Destination, messages iter.Seq[*message.Message]) (int, error) {
	t, err := c.transaction(ctx)
	if err != nil {
		return 0, fmt.Errorf("send to %s: %w", to, err)
	}
	if t != nil {
		sent := 0
		for m := range messages {
			if _, err := c.Send(ctx, to, m); err != nil {
				return sent, fmt.Errorf("message %d: %w", sent+1, err)
			}
			sent++
		}
		return sent, nil
	}
	sent, err := deliverAll(ctx, func(yield func(*Outgoing, error) bool) {
		for given := range messages {
			var o *Outgoing
			m, err := message.New(given)
			if err == nil {
				o, err = c.prepare(ctx, to, m, false)
			}
			if !yield(o, err) {
				return
			}
		}
	})
	if err != nil {
		return sent, fmt.Errorf("message %d: send to %s: %w", sent+1, to, err)
	}
	return sent, nil
}

// deliverAll draws the next messages while the last ones are in flight. A slow
// source delays none of them, and a fast one is held to two calls' worth.
func deliverAll(ctx context.Context, source iter.Seq2[*Outgoing, error]) (sent int, err error) {
	const most, run = 2 * callBytes, 50
	size := func(o *Outgoing) int64 { return min(int64(len(o.data)), most) }
	room, queue := semaphore.NewWeighted(most), make(chan *Outgoing, callUnits/2)
	drawing, stop := context.WithCancel(ctx)
	defer stop()

	finished := make(chan error, 1)
	go func() {
		var failure error
		drawn := rand.Uint32()
		for first := range queue {
			batch := []*Outgoing{first}
			for len(batch) < cap(queue) && len(queue) > 0 {
				batch = append(batch, <-queue)
			}
			for _, o := range batch {
				// On a cluster one call serves one partition, so messages go in runs.
				if drawn++; !o.isKeyed() && o.link.server.IsCluster() {
					o.spread = drawn / run
				}
			}
			n := 0
			if failure == nil {
				n, failure = deliver(ctx, batch)
				sent += n
			}
			if failure != nil {
				stop()
			}
			for i, o := range batch {
				if room.Release(size(o)); i < n {
					o.op.End(nil)
				} else {
					o.op.End(failure)
				}
			}
		}
		finished <- failure
	}()
	defer func() { // also when the source panics
		close(queue)
		err = cmp.Or(<-finished, err)
	}()

	for o, failure := range source {
		if err = failure; err != nil {
			return
		}
		if err = room.Acquire(drawing, size(o)); err != nil {
			o.op.End(err)
			return
		}
		queue <- o
	}
	return
}
