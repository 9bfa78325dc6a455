package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/eilbote/eilbote/internal/address"
	"github.com/eilbote/eilbote/internal/store"
	"github.com/eilbote/eilbote/message"
)

// A Target is a physical destination, with the kind that its user expects.
type Target struct {
	*Destination
	Topic        bool
	Subscription string // if set, only this subscription gets the message, as in a replay
}

// Resolve applies the bindings to a destination from a user's code. A physical address
// is taken as it is. It does no I/O.
func (c *Catalog) Resolve(d message.Destination) (Target, error) {
	if d.IsZero() {
		return Target{}, errors.New("the destination is missing: use message.Queue or message.Topic")
	}
	a := address.Address(d)
	broker, name := cmp.Or(a.Broker(), DefaultBroker), a.Name()
	if b := c.Bindings[name]; b != nil && !a.IsPhysical() {
		broker, name = b.Broker, b.Name
	}
	br := c.brokers[broker]
	if br == nil {
		return Target{}, fmt.Errorf("%s is on the broker %q, which is not configured: add it to Brokers", d, broker)
	}
	if _, known := br.destinations.Load(name); !known {
		if err := address.CheckDestination(name); err != nil {
			return Target{}, err
		}
	}
	return br.Target(name, a.IsTopic()), nil
}

// ResolveOpen is like Resolve, but fails with ErrClosed once the client is closing.
func (c *Catalog) ResolveOpen(d message.Destination) (Target, error) {
	if c.IsClosed() {
		return Target{}, ErrClosed
	}
	return c.Resolve(d)
}

// Target returns the target with a physical name. A kind in its binding overrules topic.
func (br *Broker) Target(name string, topic bool) Target {
	d := br.Destination(name)
	if d.binding != nil && d.binding.Kind != "" {
		topic = d.binding.Kind == "topic"
	}
	return Target{Destination: d, Topic: topic}
}

// String returns kind:name, for messages to people.
func (t Target) String() string {
	if t.Topic {
		return t.asTopic
	}
	return t.asQueue
}

// Peek returns the first partition, even a stale one, without waiting through an
// outage. It returns nil and no error if the broker does not answer within a second.
func (t Target) Peek(ctx context.Context) (*Partition, error) {
	if p := t.LastSeen(0); p != nil && p.accepts(t.Topic) {
		return p, nil
	}
	if t.Broker.Health.Get() != nil {
		return nil, nil //nolint:nilerr // the broker is down, and the relay checks the target later
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	p, err := t.Root(ctx, t.Topic)
	if store.IsTransient(err) {
		t.Broker.BeatNow.Raise()
		return nil, nil
	}
	return p, err
}
