package saga

import (
	"context"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/eilbote/eilbote/internal/sagastore"
	"github.com/eilbote/eilbote/listener"
	"github.com/eilbote/eilbote/message"
)

// timerType is that of the messages that a saga sends to itself as timers.
const timerType = "eilbote.saga.timer"

// timerPatience is how long a timer may be overdue before its instance is stuck, unless MaxWait is shorter.
const timerPatience = 10 * time.Minute

// overdueMark starts the name of a timer that counts a parked message's MaxWait. No escaped name has it.
const overdueMark = "#"

// A timerName names a timer in the saga's queue. It is for a step, or for a parked message.
type timerName struct{ step, parked, key string }

func overdueTimer(messageID, key string) timerName { return timerName{parked: messageID, key: key} }

func (n timerName) String() string {
	if n.parked != "" {
		return overdueMark + n.parked + "/" + n.key
	}
	return url.PathEscape(n.step) + "/" + n.key
}

func parseTimerName(text string) (timerName, error) {
	name, key, _ := strings.Cut(text, "/")
	if id, ok := strings.CutPrefix(name, overdueMark); ok {
		return overdueTimer(id, key), checkKey(key)
	}
	step, err := url.PathUnescape(name)
	if err != nil {
		return timerName{}, err
	}
	return timerName{step: step, key: key}, checkKey(key)
}

// sendTimer also gives the key as the correlation ID, because a dead notice has that but not the timer's name.
func (r *Runner[S]) sendTimer(ctx context.Context, name timerName, after time.Duration) (message.Header, error) {
	return r.client.Send(ctx, r.queue, nil, message.WithType(timerType), message.WithTimer(name.String()), message.WithDelay(after),
		message.WithCorrelationID(name.key))
}

// changeTimer sets a timer, or cancels it if after is negative. The row decides whether a timer's step
// runs. The timer in Redis only has to fire.
func (t *turn[S]) changeTimer(ctx context.Context, step string, after time.Duration) error {
	r, name := t.runner, timerName{step: step, key: t.row.Key}
	if after < 0 || t.row.Outcome != "" {
		if _, isSet := t.row.Timers[step]; !isSet {
			return nil
		}
		delete(t.row.Timers, step)
		return r.client.CancelTimer(ctx, r.queue, name.String())
	}
	header, err := r.sendTimer(ctx, name, after)
	if err != nil {
		return fmt.Errorf("set the timer %q: %w", step, err)
	}
	if t.row.Timers == nil {
		t.row.Timers = map[string]sagastore.Timer{}
	}
	t.row.Timers[step] = sagastore.Timer{ID: header.ID, Due: header.DeliveryTime.UnixMilli()}
	return nil
}

func (r *Runner[S]) fromTimer(ctx context.Context, d *delivery) error {
	name, err := parseTimerName(d.Timer)
	if err != nil {
		return listener.Reject(fmt.Errorf("the timer %.100q is none of the saga's: %w", d.Timer, err))
	}
	t, err := r.begin(ctx, d)
	if err != nil {
		return err
	}
	t.blame(name.key)
	found, err := t.lock(ctx, name.key)
	id := stepID{timerKind, name.step}
	switch {
	case err != nil || !found: // it was cancelled too late, and its instance is pruned
		return err
	case name.parked != "":
		return t.overdue(ctx, name.parked)
	case t.row.Timers[name.step].ID != d.ID:
		return t.save(ctx, id, resultIgnored)
	case t.row.Parked > 0:
		return t.postpone()
	case r.named[id] == nil:
		return fmt.Errorf("no step takes the timer %q: add an OnTimer of that name", name.step)
	}
	delete(t.row.Timers, name.step)
	return t.runAndSave(ctx, r.named[id], nil)
}
