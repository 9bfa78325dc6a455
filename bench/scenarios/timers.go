package scenarios

import (
	"context"
	"fmt"
	"runtime"
	"strconv"
	"sync"
	"time"

	"github.com/eilbote/eilbote/bench/harness"
	"github.com/eilbote/eilbote/listener"
	"github.com/eilbote/eilbote/message"
)

// timeout returns the options of a timer that is due in one to two hours. Neighbours are due far apart.
func timeout(i int) []message.Option {
	return []message.Option{message.WithTimer(timerName(i)), message.WithDelay(time.Hour + time.Duration(i*7919%3_600_000)*time.Millisecond)}
}

func timerName(i int) string { return fmt.Sprintf("unpaid/%08d", i) }

// pendingTimers compares the cost of setting and cancelling beside 1,000 timers and beside n.
func pendingTimers(r *rig, n int) {
	const few = 1000
	defer r.watchScripts()()
	fill := func(first, end int) {
		r.sendEach(in, end-first, func(i int) *message.Message { return must(message.New(body, timeout(first+i)...)) })
	}
	empty := r.usedMemory()
	fill(0, few)
	r.setAndCancel(n) // warms up
	setFew, cancelFew := r.setAndCancel(n)
	fill(few, n)
	r.metrics["bytes/timer"] = (r.usedMemory() - empty) / float64(n)
	set, cancel := r.setAndCancel(n)
	r.metrics["set, µs"], r.metrics["set, × that with 1,000"] = set, set/setFew
	r.metrics["cancel, µs"], r.metrics["cancel, × that with 1,000"] = cancel, cancel/cancelFew

	pending := 0
	for _, err := range r.client.Admin().Timers(ctx, in) {
		harness.Must(err)
		pending++
	}
	expect("pending timers", pending, n)
}

// setAndCancel returns the median microseconds that a call adds, with all goroutines calling. It sets a few
// timers, numbered from first, and cancels them before the next few. So the number that is pending hardly changes.
func (r *rig) setAndCancel(first int) (set, cancel float64) {
	const each = 4 * harness.Concurrency
	rounds := r.Size(100)
	timed := func(round int, call func(i int)) time.Duration {
		started := time.Now()
		parallel(harness.Concurrency, each, func(i int) { call(first + round*each + i) })
		return time.Since(started) / each
	}
	cancelled := func() int { return int(must(r.client.Admin().Dropped(ctx, in, "")).Cancelled) }
	before := cancelled()
	runtime.GC()
	var sets, cancels []time.Duration
	for round := range rounds {
		sets = append(sets, timed(round, func(i int) { must(r.client.Send(ctx, in, body, timeout(i)...)) }))
		cancels = append(cancels, timed(round, func(i int) { harness.Must(r.client.CancelTimer(ctx, in, timerName(i))) }))
	}
	expect("timers cancelled", cancelled()-before, rounds*each)
	return 1000 * percentile(sets, 50), 1000 * percentile(cancels, 50)
}

func (r *rig) usedMemory() float64 {
	return must(strconv.ParseFloat(must(r.admin.InfoMap(ctx, "memory").Result())["Memory"]["used_memory"], 64))
}

// simultaneousSchedules measures how long after their common time the last of n ticks is handled.
func simultaneousSchedules(r *rig, n int) {
	defer r.watchScripts()()
	due, schedule := rareSchedule(time.Now().Add(2*time.Second + time.Duration(n)*200*time.Microsecond))
	var handled sync.Map
	seen := newCounter(n)
	stop := r.listen(r.client, listener.Activation{Destination: in, Concurrency: harness.Concurrency}, func(_ context.Context, d *delivery) error {
		if _, again := handled.LoadOrStore(d.Timer, true); again || !d.DeliveryTime.Equal(due) {
			panic(fmt.Sprintf("%s has a tick at %s, want only one at %s", d.Timer, d.DeliveryTime, due))
		}
		seen.add(1)
		return nil
	})
	r.sendEach(in, n, func(i int) *message.Message {
		return must(message.New(body, message.WithTimer(timerName(i)), message.WithSchedule(schedule), message.WithDeliveryTime(due)))
	})
	if time.Now().After(due) {
		panic("the schedules were due before all were set")
	}
	seen.wait()
	r.metrics["last tick handled after, s"] = time.Since(due).Seconds()
	r.awaitDepth(in, "", 0)
	stop()
	seen.check()
}

// rareSchedule returns a schedule with a tick in the first seconds after an instant, and no other for five minutes.
func rareSchedule(after time.Time) (tick time.Time, schedule message.Schedule) {
	for seconds := 300; seconds < 3600; seconds++ {
		s := message.Schedule{Cron: fmt.Sprintf("@every %ds", seconds)}
		if next := must(s.Next(after)); tick.IsZero() || next.Before(tick) {
			tick, schedule = next, s
		}
	}
	return tick, schedule
}
