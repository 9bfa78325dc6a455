package consume

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/eilbote/eilbote/internal/backoff"
	"github.com/eilbote/eilbote/internal/blame"
	"github.com/eilbote/eilbote/internal/engine/dead"
	"github.com/eilbote/eilbote/internal/engine/excuse"
	"github.com/eilbote/eilbote/internal/store"
	"github.com/eilbote/eilbote/internal/wire"
	"github.com/eilbote/eilbote/message"
)

var errCrashed = errors.New("the process ended or froze each time it had the message")

// GuestLosses is after how many losses a gateway must give a message to its client alone.
const GuestLosses = 2

// Redelivery says what follows a failed attempt.
type Redelivery struct {
	MaxAttempts     int           // negative for no limit
	Delay, MaxDelay time.Duration // zero returns a message at once
}

// A Policy decides which deliveries a listener or a broker.Consumer gets to see, and what
// becomes of those that fail.
type Policy struct {
	consumer   *Consumer
	redelivery Redelivery
	excuses    *excuse.Ledger
	protected  sync.Map // by partition, the last member for which ProtectDoubts has run
}

// NewPolicy returns the policy for the deliveries of a consumer. Close it after the consumer.
func NewPolicy(consumer *Consumer, redelivery Redelivery) *Policy {
	subject := "listener " + consumer.Listener
	if consumer.Listener == "" {
		subject = "consumer of " + cmp.Or(consumer.Subscription, consumer.target.Name)
	}
	c := consumer.catalog
	return &Policy{consumer: consumer, redelivery: redelivery, excuses: excuse.NewLedger(consumer.Listener, subject, c.Logger, c.Telemetry, c.Alerts)}
}

// Close ends the policy's alert.
func (p *Policy) Close() { p.excuses.Close() }

// An Inbox knows which messages have committed their SQL.
type Inbox interface {
	HasCommitted(ctx context.Context, d *Delivery) (bool, error)
	// WillCommit also waits for an earlier holder that may still commit.
	WillCommit(ctx context.Context, d *Delivery) (bool, error)
}

// Screen returns the message, or else the way to end a delivery that nobody is to
// see. The inbox is nil if the message will be handled without SQL.
func (p *Policy) Screen(ctx context.Context, d *Delivery, inbox Inbox) (*message.Message, Settlement) {
	return p.ScreenInto(ctx, new(wire.Envelope), d, inbox)
}

// ScreenInto is Screen with an empty envelope for the message. Once the caller uses that
// for another, it must not call the delivery's Ref or Cause.
func (p *Policy) ScreenInto(ctx context.Context, into *wire.Envelope, d *Delivery, inbox Inbox) (*message.Message, Settlement) {
	d.policy.Store(p)
	if !p.excuses.IsEmpty() {
		p.excuses.Hold(d.Key())
	}
	if !d.IsLeased() || (p.consumer.Listener != "" && p.consumer.paused.Load()) {
		return nil, d.Release()
	}
	m, err := d.decode(into)
	if err != nil {
		return nil, d.DeadLetter(dead.Malformed, err, false)
	}
	if inbox != nil && d.MayHaveCommitted() {
		if committed, err := inbox.HasCommitted(ctx, d); committed || err != nil {
			return nil, d.afterInbox(err)
		}
	}
	switch {
	case d.isExpired() && !d.MayHaveCommitted():
		return nil, d.Expire()
	case d.isExpired():
		return nil, d.Expire().UnlessCommitted(ctx, inbox)
	case p.hasCrashedForGood(d):
		return nil, d.DeadLetter(dead.Crashed, errCrashed, false).UnlessCommitted(ctx, inbox)
	default:
		d.started.Store(int64(max(1, time.Since(d.fetched))))
		return m, Settlement{}
	}
}

// hasCrashedForGood reports whether crashes have used up a message's attempts. A
// listener runs a suspect alone, so Redis has counted the crashes that were its
// own. A guest is given a message alone after GuestLosses, so the losses since then count.
// A broker.Consumer can do neither, so every loss after the first counts.
func (p *Policy) hasCrashedForGood(d *Delivery) bool {
	if p.consumer.Listener != "" {
		return d.entry.Crashed && d.isLast(d.Attempts())
	}
	own := d.Losses() - 1
	if p.consumer.Guest.Name != "" {
		own = d.Losses() - GuestLosses
	}
	return own > 0 && d.isLast(d.Attempts()+own)
}

// UnlessCommitted guards a settlement that would kill or drop its message. If the
// inbox has the message, it is acknowledged instead. The inbox may be nil.
func (s Settlement) UnlessCommitted(ctx context.Context, inbox Inbox) Settlement {
	if inbox == nil || s.settle.Return != 0 {
		return s
	}
	if committed, err := inbox.WillCommit(ctx, s.delivery); committed || err != nil {
		return s.delivery.afterInbox(err)
	}
	return s
}

// afterInbox ends a delivery that the inbox has, or about which it could not be asked.
func (d *Delivery) afterInbox(err error) Settlement {
	if err == nil {
		return d.Ack()
	}
	if !d.IsLeased() {
		return d.Retry(0, false)
	}
	wait, _ := d.Excuse(excuse.Undecided, fmt.Errorf("ask the inbox: %w", err)) // it has no limit
	return d.Retry(wait, false)
}

// IsLastAttempt reports whether a failure now moves a screened message to the dead queue.
func (d *Delivery) IsLastAttempt() bool { return d.isLast(d.Attempts() + 1) }

// CanDieOf reports whether a screened message that keeps failing of a cause ever leaves its mailbox.
func (d *Delivery) CanDieOf(cause error) bool {
	return d.isLast(math.MaxInt) || (!d.isDeadCopy() && errors.Is(cause, message.ErrMalformed))
}

// isLast is never true in a dead queue, where a message stays if its handler fails.
func (d *Delivery) isLast(attempt int) bool {
	most := d.policy.Load().redelivery.MaxAttempts
	return most > 0 && attempt >= most && !d.isDeadCopy()
}

// Excuse counts and reports a failure of a screened message that is to use no attempt.
// It returns how long the message should wait, or false if the excuse is used up.
func (d *Delivery) Excuse(why excuse.Excuse, cause error) (wait time.Duration, ok bool) {
	m := excuse.Message{Key: d.Key(), ID: d.ID()}
	m.Destination, m.Subscription = d.Source()
	return d.policy.Load().excuses.Grant(m, why, cause)
}

// A Failure is an attempt that failed by its own fault.
type Failure struct {
	Cause    error
	Rejected bool          // the message is to die at once
	Wait     time.Duration // replaces the usual delay, if it is positive
}

// Fail returns the settlement for a failed attempt of a screened message: a retry after
// its delay, or the dead queue if that was its last attempt or no other could succeed.
func (d *Delivery) Fail(f Failure) Settlement {
	switch {
	case d.isDeadCopy():
	case f.Rejected:
		return d.DeadLetter(dead.Rejected, f.Cause, true)
	case errors.Is(f.Cause, message.ErrMalformed):
		return d.DeadLetter(dead.Malformed, f.Cause, true)
	case d.IsLastAttempt():
		return d.DeadLetter(dead.Undeliverable, f.Cause, true)
	}
	p, attempt := d.policy.Load(), d.Attempts()+1
	if f.Wait <= 0 {
		f.Wait = backoff.Delay(attempt, p.redelivery.Delay, p.redelivery.MaxDelay)
	}
	if p.consumer.Listener != "" { // a Consumer's caller has the error in hand
		p.consumer.catalog.Logger.Warn("an attempt failed", "listener", p.consumer.Listener, "message_id", d.ID(),
			"attempt", attempt, "retry_in", f.Wait.Round(time.Millisecond), "error", f.Cause)
	}
	s := d.Retry(f.Wait, true)
	s.settle.Result.Error = dead.ErrorText(f.Cause.Error())
	return s
}

// Refuse is Fail with nothing but a cause, which may be nil.
func (d *Delivery) Refuse(cause error) Settlement {
	if cause == nil {
		cause = errors.New("the consumer refused the message")
	}
	return d.Fail(Failure{Cause: blame.SafeError(cause)})
}

// ProtectDoubts tells a mailbox that its messages are handled with SQL, as a listener
// does when it joins. Upkeep then neither expires nor evicts one that may have committed.
func (p *Policy) ProtectDoubts(ctx context.Context, d *Delivery) error {
	m := d.member
	if marked, _ := p.protected.Load(m.partition.Index); marked == m {
		return nil
	}
	b := p.consumer.target.Broker
	err := b.Retry(ctx, func(ctx context.Context) error { return b.Store.Apply(ctx, m.Mailbox, store.Control{"sql", "1"}) })
	if err == nil {
		p.protected.Store(m.partition.Index, m)
	}
	return err
}
