package listener

import (
	"slices"
	"time"

	"github.com/eilbote/eilbote/internal/engine"
)

const alonePatience = 3 * time.Second

// process sees to it that each delivery ends. One call takes only deliveries that
// share a lease, and a message that may crash the process runs alone.
func (l *listener) process(batch []*engine.Delivery) {
	l.busy.Add(1)
	defer func() {
		l.busy.Add(-1)
		for _, d := range batch { // a handler has ended this goroutine
			engine.Settle(d.Unseen())
		}
	}()
	for len(batch) > 0 {
		first := batch[0]
		if first.IsSuspect() {
			batch = batch[1:]
			l.runAlone(first)
			continue
		}
		together, rest := batch, []*engine.Delivery(nil)
		if apart := func(d *engine.Delivery) bool { return d.IsSuspect() || !d.SharesLease(first) }; slices.ContainsFunc(batch, apart) {
			rest = slices.DeleteFunc(slices.Clone(batch), func(d *engine.Delivery) bool { return !apart(d) })
			together = slices.DeleteFunc(batch, apart)
		}
		batch = rest
		l.runInCompany(together)
	}
}

func (l *listener) runInCompany(batch []*engine.Delivery) {
	l.container.company.enter()
	defer l.container.company.leave()
	l.run(batch)
}

// runAlone keeps all other handlers out until Redis knows how the message fared,
// so that a crash counts against it and nothing else.
func (l *listener) runAlone(d *engine.Delivery) {
	// Patience grows with each return, so that slow company cannot keep it out for good.
	if !l.container.company.enterAlone(alonePatience << min(d.Deliveries()-d.Losses(), 10)) {
		engine.Settle(d.Returned(alonePatience, false))
		return
	}
	defer l.container.company.leave()
	if l.container.fetching.Err() != nil || d.RunAlone(d.Context()) != nil {
		engine.Settle(d.Unseen())
		return
	}
	l.run([]*engine.Delivery{d})
	d.AwaitSettled()
}

// run calls the handler with those deliveries that are fit for it.
func (l *listener) run(batch []*engine.Delivery) {
	attempts, fit := make([]attempt, 0, len(batch)), batch[:0]
	for _, d := range batch {
		if a, ok := l.screen(d); ok {
			attempts, fit = append(attempts, a), append(fit, d)
		}
	}
	if len(fit) > 0 {
		l.call(fit, attempts)
	}
}

// screen ends a delivery that the handler is not to see.
func (l *listener) screen(d *engine.Delivery) (attempt, bool) {
	if d.IsSettled() {
		return attempt{}, false
	}
	if !d.IsLeased() || d.IsPaused() {
		engine.Settle(d.Unseen())
		return attempt{}, false
	}
	m, err := d.Decode()
	if err != nil {
		engine.Settle(d.Dead(engine.Malformed, err, false))
		return attempt{}, false
	}
	if l.sql && d.MayHaveCommitted() {
		if done, err := l.container.transactions.HasCommitted(d.Context(), d); l.settleIfCommitted(d, done, err) {
			return attempt{}, false
		}
	}
	switch {
	case d.IsExpired() && !d.MayHaveCommitted():
		engine.Settle(d.Expired())
	case d.IsExpired():
		l.bury(d, d.Expired())
	case d.Crashed() && l.isLast(d, d.Attempts()):
		l.bury(d, d.Dead(engine.Crashed, engine.ErrCrashed, false))
	default:
		return attempt{message: m, number: d.Attempts() + 1, last: l.isLast(d, d.Attempts()+1)}, true
	}
	return attempt{}, false
}

// isLast is never true in a dead queue, where a message stays if its handler fails.
func (l *listener) isLast(d *engine.Delivery, attempt int) bool {
	return l.Redelivery.MaxAttempts != Unlimited && attempt >= l.Redelivery.MaxAttempts && !d.IsDeadCopy()
}

// bury ends a message for good, unless its work turns out to have committed.
func (l *listener) bury(d *engine.Delivery, ending engine.Ending) {
	if l.sql {
		if done, err := l.container.transactions.WillCommit(d.Context(), d); l.settleIfCommitted(d, done, err) {
			return
		}
	}
	engine.Settle(ending)
}

// settleIfCommitted acts on a look into the inbox, and reports whether that ended
// the delivery.
func (l *listener) settleIfCommitted(d *engine.Delivery, committed bool, err error) bool {
	switch {
	case err != nil:
		l.excuse([]*engine.Delivery{d}, err)
	case committed:
		engine.Settle(d.Acknowledged())
	}
	return committed || err != nil
}
