package consume

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/eilbote/eilbote/internal/engine/catalog"
	"github.com/eilbote/eilbote/internal/engine/commit"
	"github.com/eilbote/eilbote/internal/engine/dead"
	"github.com/eilbote/eilbote/internal/intent"
	"github.com/eilbote/eilbote/internal/store"
	"github.com/eilbote/eilbote/internal/telemetry"
	"github.com/eilbote/eilbote/internal/wire"
	"github.com/eilbote/eilbote/message"
)

// A Delivery is one leased entry. It must end through exactly one Settlement: its
// lease is renewed until then.
type Delivery struct {
	entry    store.Entry
	member   *member
	envelope *wire.Envelope // as last decoded; see Policy.ScreenInto
	serial   int64          // its place in the order of fetching
	fetched  time.Time
	started  atomic.Int64 // nanoseconds after fetched, when its taker last got it; 0 before that
	claimed  atomic.Bool  // a Settlement has been submitted
	doubt    atomic.Bool  // set by Doubt
	limited  bool         // it was fetched under a limit

	policy atomic.Pointer[Policy] // that screened it
	saga   atomic.Pointer[dead.SagaInstance]

	// Guarded by the consumer's mu.
	previous, next *Delivery
	returning      bool // it is on its way back from the buffer
	released       bool // Redis has ruled on its Settlement
}

// Fresh returns the message, or nil if it is malformed or has expired. It is for a
// taker that acknowledges whatever it gets, and so needs no Policy.
func (d *Delivery) Fresh() *message.Message {
	m, err := d.decode(new(wire.Envelope))
	if err != nil || d.isExpired() {
		return nil
	}
	return m
}

// decode returns the message, afresh each time, so that no taker sees another's
// edits. A failure wraps message.ErrMalformed.
func (d *Delivery) decode(into *wire.Envelope) (*message.Message, error) {
	e, err := d.member.broker.DecodeInto(into, &d.entry)
	if err != nil {
		return nil, err
	}
	e.DeliveryCount++
	d.envelope = e
	return &e.Message, nil
}

// Ref describes the decoded message to telemetry.
func (d *Delivery) Ref() telemetry.Ref { return commit.RefOf(d.envelope) }

// Cause describes the decoded message to those that are sent because of it.
func (d *Delivery) Cause() *intent.Cause {
	return &intent.Cause{ID: d.envelope.ID, ConversationID: d.envelope.ConversationID}
}

// Key tells the message from any other in its mailbox. It is empty if the entry cannot be read.
func (d *Delivery) Key() string { return wire.KeyOf(d.entry.Data) }

// ID is the message's ID. It is empty if the entry cannot be read.
func (d *Delivery) ID() string { return wire.IDOf(d.entry.Data) }

// Mailbox names the delivery's mailbox in a SQL inbox.
func (d *Delivery) Mailbox() string { return d.origin().Text(d.member.consumer.catalog.Default()) }

// Source returns the names of the delivery's destination and subscription.
func (d *Delivery) Source() (destination, subscription string) {
	return d.member.consumer.target.Name, d.member.Subscription
}

func (d *Delivery) origin() catalog.Target {
	return catalog.Target{Destination: d.member.consumer.target.Destination, Topic: d.member.partition.Topic, Subscription: d.member.Subscription}
}

// Context ends when the lease is lost or the consumer's own context ends.
func (d *Delivery) Context() context.Context { return d.member.ctx }

// IsLeased reports whether no other consumer can have the message yet.
func (d *Delivery) IsLeased() bool { return d.member.isLeased() }

// IsSettled reports whether a Settlement has been submitted.
func (d *Delivery) IsSettled() bool { return d.claimed.Load() }

// AwaitSettled waits until Redis has ruled on the Settlement, or the lease is lost.
func (d *Delivery) AwaitSettled() {
	c := d.member.consumer
	c.target.Broker.AwaitUnlessDown(d.member.ctx, func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		return d.released
	})
}

// isExpired reports whether the message's time has run out.
func (d *Delivery) isExpired() bool {
	return d.entry.Expires != 0 && d.entry.Expires < d.member.broker.Store.Clock.Millis()
}

// isDeadCopy reports whether the decoded message is in a dead queue, which it
// never leaves by failing.
func (d *Delivery) isDeadCopy() bool { return d.envelope != nil && wire.IsDeadCopy(d.entry.Data) }

// MayHaveCommitted reports whether an earlier holder may have committed its SQL.
func (d *Delivery) MayHaveCommitted() bool { return d.entry.InDoubt || d.doubt.Load() }

// Attempts is the number of attempts that have failed before this delivery.
func (d *Delivery) Attempts() int { return d.entry.Attempts }

// Deliveries is the number of deliveries before this one.
func (d *Delivery) Deliveries() int { return d.entry.Deliveries }

// Losses is how often the message's holder has died or frozen.
func (d *Delivery) Losses() int { return d.entry.Losses }

// RunAlone notes that a crash from now on counts against this message.
func (d *Delivery) RunAlone(ctx context.Context) error {
	err := d.member.broker.Store.RunAlone(ctx, d.member.Member, &d.entry)
	if errors.Is(err, store.ErrGone) {
		return catalog.ErrLeaseLost
	}
	return err
}

// SharesLease reports whether two deliveries were fetched through one member.
func (d *Delivery) SharesLease(other *Delivery) bool { return d.member == other.member }

// SharesScript reports whether one script can settle both deliveries.
func (d *Delivery) SharesScript(other *Delivery) bool {
	b := d.member.broker
	return b == other.member.broker && (!b.Server.IsCluster() || d.member.Shard == other.member.Shard)
}

// Doubt notes that SQL for this delivery may have committed.
func (d *Delivery) Doubt() { d.doubt.Store(true) }

// NoteSaga has the message's death, if it comes to that, name a saga's instance.
func (d *Delivery) NoteSaga(in dead.SagaInstance) { d.saga.Store(&in) }

// ForgetSaga undoes NoteSaga.
func (d *Delivery) ForgetSaga() { d.saga.Store(nil) }

// Redirected is commit.Redirect for the delivery's message.
func (d *Delivery) Redirected(to *catalog.Broker) ([]byte, error) {
	return commit.Redirect(d.entry.Data, d.origin(), to)
}
