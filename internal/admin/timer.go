package admin

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/eilbote/eilbote/internal/engine/catalog"
	"github.com/eilbote/eilbote/internal/engine/commit"
	"github.com/eilbote/eilbote/internal/engine/timers"
	"github.com/eilbote/eilbote/internal/store"
	"github.com/eilbote/eilbote/internal/wire"
	"github.com/eilbote/eilbote/message"
)

// ErrTickUnfinished is why RunTimer refuses a schedule: its ticks never overlap.
var ErrTickUnfinished = errors.New("its last tick is unfinished")

// ErrJustRun is why RunTimerOnce refuses a repeat.
var ErrJustRun = errors.New("it has just been run")

// ErrNoSchedules is why a send cannot set a schedule on a topic, or with a group on a queue with partitions.
var ErrNoSchedules = commit.ErrNoSchedules

// A Timer is a pending timer or a schedule.
type Timer struct {
	Name     string
	Due      time.Time        // when it fires or has its next tick; past if it is late or paused
	Schedule message.Schedule // zero if it fires once
	Last     time.Time        // the time of a schedule's last tick, or zero
	Paused   bool
	Declared bool // by an activation
	// Unfinished says that the last tick is still in the queue. Schedules leaves it false.
	Unfinished bool
	// Message is nil unless it was asked for. Data is its stored form, which Import takes.
	Message *message.Message
	Data    []byte
}

// lateAfter is how far past its time a timer has to be to count as late.
const lateAfter = 5 * time.Second

// IsLate reports whether the timer should have fired a while ago, and is not paused.
func (t *Timer) IsLate(now time.Time) bool { return !t.Paused && now.Sub(t.Due) > lateAfter }

// Noun is "schedule" or "timer".
func (t *Timer) Noun() string {
	if t.Schedule.Cron != "" {
		return "schedule"
	}
	return "timer"
}

// HasDeclarer reports whether the listener after which a declared schedule is named consumes from the queue.
func (s *Status) HasDeclarer(schedule string) bool {
	for _, m := range s.Mailboxes {
		for _, label := range m.Consumers {
			if strings.HasPrefix(label, schedule+"@") {
				return true
			}
		}
	}
	return false
}

func newTimer(b *catalog.Broker, stored *store.Timer) Timer {
	return timerDueAt(b, stored, timers.NextDue(stored))
}

func timerDueAt(b *catalog.Broker, stored *store.Timer, due int64) Timer {
	s := stored.Schedule
	t := Timer{
		Name: stored.Name, Due: time.UnixMilli(due), Paused: stored.Paused, Declared: stored.Declared, Unfinished: stored.Unfinished,
		Schedule: message.Schedule{Cron: s.Cron, Zone: s.Zone, CatchUp: message.CatchUp(s.CatchUp)},
	}
	if stored.Last != 0 {
		t.Last = time.UnixMilli(stored.Last)
	}
	if stored.Data != "" {
		t.Data = commit.Pending(stored, due)
		t.Message = &decode(b, &store.Entry{Data: string(t.Data)}).Message
	}
	return t
}

// partitions returns a destination's shards. One that was never used has none.
func (a *Admin) partitions(ctx context.Context, d message.Destination) (catalog.Target, []store.Shard, error) {
	t, err := a.client().Catalog().ResolveOpen(d)
	if err != nil {
		return t, nil, err
	}
	var root store.Description
	err = t.Broker.Retry(ctx, func(ctx context.Context) (err error) {
		root, _, err = t.Broker.Store.Declare(ctx, t.Name, 0, store.Read, store.Description{})
		return err
	})
	switch {
	case errors.Is(err, store.ErrGone):
		return t, nil, nil
	case err != nil:
		return t, nil, err
	case root.Topic != t.Topic && !root.Configured:
		return t, nil, catalog.WrongKind(t.Name, root.Topic)
	}
	shards := make([]store.Shard, root.Partitions)
	for i := range shards {
		shards[i] = t.Broker.Store.Shard(t.Name, i)
	}
	return t, shards, nil
}

// Timers lists a destination's timers, the soonest first and paused ones last. A schedule that
// waits for its last tick may come later than its time says. The list is no snapshot.
func (a *Admin) Timers(ctx context.Context, d message.Destination, withMessages bool) iter.Seq2[Timer, error] {
	return func(yield func(Timer, error) bool) {
		t, shards, err := a.partitions(ctx, d)
		cursors := make([]timerCursor, len(shards))
		for i := 0; i < len(shards) && err == nil; i++ {
			cursors[i] = timerCursor{broker: t.Broker, shard: shards[i], withMessages: withMessages}
			err = cursors[i].advance(ctx)
		}
		seen := map[string]bool{} // a timer that is put off comes again
		for err == nil {
			c := soonest(cursors)
			if c == nil {
				return
			}
			// A timer that is due and has lost its name is a message in all but its place.
			if next := &c.page[0]; utf8.ValidString(next.Name) && !seen[next.Name] {
				seen[next.Name] = true
				if !yield(newTimer(t.Broker, next), nil) {
					return
				}
			}
			err = c.advance(ctx)
		}
		yield(Timer{}, err)
	}
}

// A timerCursor goes through the timers of one shard. It stands at the first of its page.
type timerCursor struct {
	broker       *catalog.Broker
	shard        store.Shard
	withMessages bool
	page         []store.Timer
}

func (c *timerCursor) advance(ctx context.Context) error {
	var last store.Timer
	if len(c.page) > 0 {
		last, c.page = c.page[0], c.page[1:]
	}
	if len(c.page) > 0 {
		return nil
	}
	return c.broker.Retry(ctx, func(ctx context.Context) (err error) {
		c.page, err = c.broker.Store.ListTimers(ctx, c.shard, last, c.withMessages)
		return err
	})
}

// soonest returns the cursor whose timer comes next, or nil if all are at their end.
func soonest(cursors []timerCursor) (first *timerCursor) {
	for i := range cursors {
		if c := &cursors[i]; len(c.page) > 0 && (first == nil || c.page[0].IsBefore(&first.page[0])) {
			first = c
		}
	}
	return first
}

// Schedules returns a destination's schedules and its paused timers, in no order. It does not
// read the other timers, however many they are.
func (a *Admin) Schedules(ctx context.Context, d message.Destination) ([]Timer, error) {
	t, shards, err := a.partitions(ctx, d)
	var all []Timer
	seen, dues := map[string]bool{}, nextDues{}
	for i := 0; i < len(shards) && err == nil; i++ {
		err = t.Broker.Store.ScanTimers(ctx, shards[i], func(stored store.Timer) {
			if !seen[stored.Name] {
				seen[stored.Name], all = true, append(all, timerDueAt(t.Broker, &stored, dues.of(&stored)))
			}
		})
	}
	return all, err
}

// nextDues remembers results of timers.NextDue. That is slow, and many schedules are set alike.
type nextDues map[timerPosition]int64

type timerPosition struct {
	schedule  store.Schedule
	due, last int64
}

func (n nextDues) of(t *store.Timer) int64 {
	at := timerPosition{t.Schedule, t.Due, t.Last}
	due, known := n[at]
	if !known {
		due = timers.NextDue(t)
		n[at] = due
	}
	return due
}

// onTimer makes a call to the shard of a timer. It fails with ErrNotFound.
func (a *Admin) onTimer(ctx context.Context, d message.Destination, name string, call func(context.Context, *store.Store, store.Shard) (store.Timer, error)) (*catalog.Partition, store.Timer, error) {
	t, shards, err := a.partitions(ctx, d)
	if err != nil {
		return nil, store.Timer{}, err
	}
	var stored store.Timer
	index := commit.PartitionOf(name, max(1, len(shards)))
	err = t.Broker.Retry(ctx, func(ctx context.Context) (err error) {
		stored, err = call(ctx, t.Broker.Store, t.Broker.Store.Shard(t.Name, index))
		return err
	})
	if errors.Is(err, store.ErrGone) {
		return nil, stored, &noTimerError{d, name}
	} else if err != nil {
		return nil, stored, err
	}
	home, err := t.Existing(ctx, index)
	return home, stored, err
}

type noTimerError struct {
	in   message.Destination
	name string
}

func (e *noTimerError) Error() string { return fmt.Sprintf("%s has no timer %.100q", e.in, e.name) }
func (e *noTimerError) Unwrap() error { return catalog.ErrNotFound }

func (a *Admin) storedTimer(ctx context.Context, d message.Destination, name string) (*catalog.Partition, store.Timer, error) {
	return a.onTimer(ctx, d, name, func(ctx context.Context, s *store.Store, shard store.Shard) (store.Timer, error) {
		return s.Timer(ctx, shard, name)
	})
}

// Timer returns one timer with its message. It fails with ErrNotFound.
func (a *Admin) Timer(ctx context.Context, d message.Destination, name string) (Timer, error) {
	home, stored, err := a.storedTimer(ctx, d, name)
	if err != nil {
		return Timer{}, err
	}
	return newTimer(home.Destination.Broker, &stored), nil
}

// SetTimerPaused keeps a timer from firing, also if it is replaced, or lets it fire again. The ticks
// that a schedule has missed are late, so its CatchUp decides about them. It fails with ErrNotFound.
func (a *Admin) SetTimerPaused(ctx context.Context, d message.Destination, name string, paused bool) (Timer, error) {
	home, stored, err := a.onTimer(ctx, d, name, func(ctx context.Context, s *store.Store, shard store.Shard) (store.Timer, error) {
		return s.PauseTimer(ctx, shard, name, paused)
	})
	if err != nil {
		return Timer{}, err
	}
	return newTimer(home.Destination.Broker, &stored), nil
}

// CancelTimer cancels a timer, and returns it as it was. It fails with ErrNotFound. A schedule that
// a live listener declares comes back within seconds.
func (a *Admin) CancelTimer(ctx context.Context, d message.Destination, name string) (Timer, error) {
	t, err := a.Timer(ctx, d, name)
	if err == nil {
		err = a.client().CancelTimer(ctx, d, name)
	}
	if err == nil && t.Declared {
		err = a.client().Catalog().Default().Store.AssignQueue(ctx, name, "")
	}
	return t, err
}

// RunTimer fires a timer now, paused or not, and returns the ID of its message. A schedule gets
// one extra tick and goes on as before. It fails with ErrNotFound, ErrTickUnfinished or ErrFull.
func (a *Admin) RunTimer(ctx context.Context, d message.Destination, name string) (id string, err error) {
	return a.RunTimerOnce(ctx, d, name, 0)
}

// RunTimerOnce is RunTimer for a person, who may ask twice by mistake. For a schedule it fails with
// ErrJustRun inside the window of an earlier call. A window of 0 is none.
func (a *Admin) RunTimerOnce(ctx context.Context, d message.Destination, name string, window time.Duration) (id string, err error) {
	for {
		home, stored, err := a.storedTimer(ctx, d, name)
		if err != nil {
			return "", err
		}
		if stored.Unfinished {
			return "", fmt.Errorf("the schedule %.100q cannot run now: %w", name, ErrTickUnfinished)
		}
		var units [1]commit.Unit
		if stored.Schedule.Cron != "" {
			units[0] = commit.TickedNow(home, &stored, window)
		} else {
			units[0] = commit.Fired(home, &stored, min(stored.Due, home.Destination.Broker.Store.Clock.Millis()-1))
		}
		if err := a.client().Committer().Run(ctx, units[:]); err != nil {
			return "", err
		}
		if units[0].Repeated {
			return "", fmt.Errorf("the schedule %.100q cannot run now: %w", name, ErrJustRun)
		}
		if u := &units[0]; !errors.Is(u.Err, catalog.ErrTimerChanged) {
			return wire.IDOf(string(u.Puts[0].Data())), u.Err
		}
	}
}
