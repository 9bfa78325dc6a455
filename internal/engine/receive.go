package engine

import (
	"context"
	"errors"
	"fmt"

	"github.com/eilbote/eilbote/message"
)

// ErrCrashed is the last error of a message that died as CRASHED.
var ErrCrashed = errors.New("the process ended or froze each time it had the message")

// Receive returns the next message that is fit to be handed out, and enlists it
// in the transaction of ctx. Without wait it fails with ErrNoMessage.
func (f *Feed) Receive(ctx context.Context, wait bool, maxAttempts int) (*Delivery, *message.Message, error) {
	t, err := f.client.transaction(ctx)
	if err != nil {
		return nil, nil, err
	}
	next := f.Poll
	if wait {
		next = f.Next
	}
	for {
		d, err := next(ctx)
		if err != nil {
			return nil, nil, err
		}
		d.maxAttempts = maxAttempts
		m, unfit := d.screen()
		if m == nil {
			// Waiting lets the next message of its group take its place first.
			_ = SettleAndWait(ctx, unfit) // if this fails, it goes on in the background
			continue
		}
		if t != nil {
			if fresh, err := t.Enlist(ctx, d); err != nil {
				SettleAll([]Ending{d.Unseen()})(ctx)
				return nil, nil, fmt.Errorf("receive: %w", err)
			} else if !fresh {
				continue
			}
		}
		destination, subscription := d.Source()
		f.client.Telemetry().Receive(ctx, destination, subscription, d.Ref())
		return d, m, nil
	}
}

// screen returns the message, or the way to end a delivery that nobody is to see.
// A consumer holds only what it handed out, so every loss but the first counts.
func (d *Delivery) screen() (*message.Message, Ending) {
	m, err := d.Decode()
	switch {
	case !d.IsLeased():
		return nil, d.Unseen()
	case err != nil:
		return nil, d.Dead(Malformed, err, false)
	case d.IsExpired():
		return nil, d.Expired()
	case d.IsSuspect() && d.isLast(d.Attempts()+d.Losses()-1):
		return nil, d.Dead(Crashed, ErrCrashed, false)
	default:
		return m, Ending{}
	}
}

func (d *Delivery) isLast(attempt int) bool {
	return d.maxAttempts > 0 && attempt >= d.maxAttempts && !d.IsDeadCopy()
}

// Refused returns a message from Receive at once, or moves it to the dead queue
// if that was its last attempt or it is malformed.
func (d *Delivery) Refused(cause error) Ending {
	if cause == nil {
		cause = errors.New("the consumer refused the message")
	}
	switch {
	case errors.Is(cause, message.ErrMalformed) && !d.IsDeadCopy():
		return d.Dead(Malformed, cause, true)
	case d.isLast(d.Attempts() + 1):
		return d.Dead(Undeliverable, cause, true)
	default:
		return d.Returned(0, true)
	}
}
