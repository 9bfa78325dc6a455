package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/listener"
	"github.com/eilbote/eilbote/message"
)

// ttl is how long a request lives, and so how long the monitor waits for a service.
const ttl = 30 * time.Second

var systemStatus, statusReplies = message.Topic("SystemStatus"), message.Queue("SystemStatusReplies")

type status struct {
	Service string `json:"service"`
	Summary string `json:"summary"`
}

type monitor struct {
	client  *broker.Client
	out     io.Writer
	replies *ReadReplies
}

// ReadReplies is the listener of the fixed queue.
type ReadReplies struct {
	received chan *listener.Delivery[status]
	done     <-chan struct{} // closed when nobody waits for replies any more
}

// Activation is Exclusive, because a second monitor on the queue would take this one's replies.
func (*ReadReplies) Activation() listener.Activation {
	return listener.Activation{Destination: statusReplies, Mode: broker.Exclusive}
}

// OnMessage hands a reply to the monitor.
func (h *ReadReplies) OnMessage(_ context.Context, d *listener.Delivery[status]) error {
	select {
	case h.received <- d:
	case <-h.done:
	}
	return nil
}

// askThroughTemporaryQueue lets Gather do the work: it makes the queue, and yields the replies to this request only.
func (m *monitor) askThroughTemporaryQueue(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, ttl)
	defer cancel()
	roll := m.callRoll("a temporary queue")
	for reply, err := range m.client.Gather(ctx, systemStatus, nil, message.WithTTL(ttl)) {
		if err != nil {
			return err
		}
		var s status
		if err := reply.Decode(&s); err != nil {
			return err
		}
		if roll.tick(s) {
			return nil
		}
	}
	return roll.incomplete()
}

// askThroughFixedQueue names a queue that a listener reads. That queue outlives the monitor, so it may hold replies to
// earlier requests, and the correlation ID tells them apart.
func (m *monitor) askThroughFixedQueue(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, ttl)
	defer cancel()
	roll := m.callRoll("the queue " + statusReplies.Name())
	request, err := m.client.Send(ctx, systemStatus, nil, message.WithReplyTo(statusReplies), message.WithTTL(ttl))
	if err != nil {
		return err
	}
	for {
		select {
		case reply := <-m.replies.received:
			if reply.CorrelationID == request.ID && roll.tick(reply.Body) {
				return nil
			}
		case <-ctx.Done():
			return roll.incomplete()
		}
	}
}

func (m *monitor) listDead(ctx context.Context) error {
	fmt.Fprintln(m.out, "\nDead messages")
	count := 0
	for dead, err := range m.client.Browse(ctx, message.DMQ, "") {
		if err != nil {
			return err
		}
		count++
		p := dead.Properties
		fmt.Fprintf(m.out, "  %s  %s in %s: %q\n", dead.ID, p[message.DeadReason], p[message.DeadDestination], p[message.DeadError])
	}
	fmt.Fprintf(m.out, "  %d in all\n", count)
	return nil
}

// A roll is the services that have yet to answer.
type roll struct {
	out     io.Writer
	missing []string
}

func (m *monitor) callRoll(through string) *roll {
	fmt.Fprintf(m.out, "\nStatus, through %s\n", through)
	return &roll{out: m.out, missing: []string{"shop", "billing", "shipping"}}
}

// tick prints an answer and reports whether every service has now given one.
func (r *roll) tick(s status) bool {
	fmt.Fprintf(r.out, "  %-9s %s\n", s.Service, s.Summary)
	r.missing = slices.DeleteFunc(r.missing, func(service string) bool { return service == s.Service })
	return len(r.missing) == 0
}

func (r *roll) incomplete() error {
	return fmt.Errorf("no status from %s", strings.Join(r.missing, ", "))
}
