package scenarios

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/eilbote/eilbote/bench/harness"
	"github.com/eilbote/eilbote/listener"
	"github.com/eilbote/eilbote/message"
)

var twiceASecond = listener.Activation{Destination: in, Concurrency: harness.Concurrency, GroupRate: listener.Rate{Limit: 2}}

// behindThrottledGroup measures from send to start for the messages of other groups, while one has n waiting.
func behindThrottledGroup(r *rig, n int) {
	others := r.Size(200)
	defer r.watchScripts()()
	busy := must(message.New(body, message.WithGroup("busy")))
	r.sendEach(in, n, func(int) *message.Message { return busy })
	starts, throttled := make(chan time.Time), newCounter(n)
	stop := r.listen(r.client, twiceASecond, func(_ context.Context, d *delivery) error {
		if d.Group == busy.Group {
			throttled.add(1)
		} else {
			starts <- time.Now()
		}
		return nil
	})
	waits := make([]time.Duration, others)
	for i := range waits {
		sent := time.Now()
		must(r.client.Send(ctx, in, body, message.WithGroup(strconv.Itoa(i))))
		select {
		case started := <-starts:
			waits[i] = started.Sub(sent)
		case <-time.After(time.Minute):
			panic("another group's message does not start")
		}
		time.Sleep(20 * time.Millisecond) // so that the busy group has several turns meanwhile
	}
	stop()
	r.awaitDepth(in, "", n-int(throttled.count.Load()))
	r.metrics["start, p50 ms"], r.metrics["start, most ms"] = percentile(waits, 50), percentile(waits, 100)
}

// throttledGroups measures the rate of each of n groups over ten seconds of backlog.
func throttledGroups(r *rig, n int) {
	each := 1 + r.Size(20)
	r.sendEach(in, n*each, func(i int) *message.Message { return must(message.New(body, message.WithGroup(strconv.Itoa(i%n)))) })
	var mu sync.Mutex
	starts, seen := map[string][]time.Time{}, newCounter(n*each)
	stop := r.listen(r.client, twiceASecond, func(_ context.Context, d *delivery) error {
		mu.Lock()
		defer mu.Unlock()
		starts[d.Group] = append(starts[d.Group], time.Now())
		seen.add(1)
		return nil
	})
	seen.wait()
	r.awaitDepth(in, "", 0)
	stop()
	var rates []float64
	for group, times := range starts {
		expect("messages of group "+group, len(times), each)
		rates = append(rates, float64(each-1)/times[each-1].Sub(times[0]).Seconds())
	}
	r.metrics["slowest group, starts/s"], r.metrics["fastest group, starts/s"] = slices.Min(rates), slices.Max(rates)
}
