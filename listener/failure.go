package listener

import (
	"errors"
	"time"

	"github.com/eilbote/eilbote/internal/backoff"
	"github.com/eilbote/eilbote/internal/engine"
	"github.com/eilbote/eilbote/internal/txn"
	"github.com/eilbote/eilbote/message"
)

// excuseWait is how long a message waits after a failure that was not its own.
const excuseWait = 250 * time.Millisecond

// judge decides what a call's failure means for its messages. It returns the
// halves of a batch that are to run again.
func (c *call) judge(err error) [][]*engine.Delivery {
	if postponed, ok := errors.AsType[*PostponeError](err); ok {
		returnAll(c.batch, clamp(postponed.Wait))
		return nil
	}
	if c.isBlameless(err) {
		c.excuse(c.batch, err)
		return nil
	}
	if half := len(c.batch) / 2; half > 0 {
		return [][]*engine.Delivery{c.batch[:half:half], c.batch[half:]}
	}
	c.fail(c.batch[0], err)
	return nil
}

// isBlameless reports whether a call failed because of a stop, a lost lease, or
// an outage of the broker or the database.
func (c *call) isBlameless(err error) bool {
	_, rejected := errors.AsType[*RejectError](err)
	switch {
	case !c.batch[0].IsLeased(), errors.Is(err, txn.ErrNotBegun):
		return true
	case rejected, errors.Is(err, message.ErrMalformed):
		return false
	default:
		transactions := c.container.transactions
		return transactions.Outages() != c.outages || transactions.Ready() != nil
	}
}

// excuse returns messages without using an attempt.
func (l *listener) excuse(batch []*engine.Delivery, cause error) {
	if !batch[0].IsLeased() {
		returnAll(batch, 0)
		return
	}
	if l.container.Ready() == nil { // an outage is reported once, where it is noticed
		l.log.Warn("a delivery failed through no fault of its message, and uses no attempt", "message", batch[0].Key(), "error", cause)
	}
	returnAll(batch, excuseWait)
}

func returnAll(batch []*engine.Delivery, wait time.Duration) {
	endings := make([]engine.Ending, len(batch))
	for i, d := range batch {
		endings[i] = d.Returned(wait, false)
	}
	engine.SettleAll(endings)
}

// fail uses one of a message's attempts.
func (l *listener) fail(d *engine.Delivery, err error) {
	attempt := d.Attempts() + 1
	wait, reason := backoff.Delay(attempt, l.Redelivery.Delay, l.Redelivery.MaxDelay), ""
	if retry, ok := errors.AsType[*RetryAfterError](err); ok {
		wait = clamp(retry.Wait)
	}
	if rejection, ok := errors.AsType[*RejectError](err); ok {
		reason = engine.Rejected
		if rejection.Cause != nil && err.Error() == rejection.Error() {
			err = rejection.Cause // the reason says the rest
		}
	} else if errors.Is(err, message.ErrMalformed) {
		reason = engine.Malformed
	} else if l.isLast(d, attempt) {
		reason = engine.Undeliverable
	}
	if reason != "" && !d.IsDeadCopy() {
		l.bury(d, d.Dead(reason, err, true))
		return
	}
	l.log.Warn("an attempt failed", "message", d.Ref().ID, "attempt", attempt, "retry_in", wait.Round(time.Millisecond), "error", err)
	engine.Settle(d.Returned(wait, true))
}

func clamp(wait time.Duration) time.Duration { return min(max(wait, time.Millisecond), longestWait) }
