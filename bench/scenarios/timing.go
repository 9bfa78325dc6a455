package scenarios

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/eilbote/eilbote/bench/harness"
	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/listener"
	"github.com/eilbote/eilbote/message"
)

// lateness measures how long after its delivery time a message is handled, with
// its sender gone by then.
func lateness(r *rig) {
	n := r.Size(100)
	late, seen := make([]time.Duration, n), newCounter(n)
	r.listen(r.client, listener.Activation{Destination: in}, func(_ context.Context, d *delivery) error {
		late[must(d.Properties.Int("i"))] = time.Since(d.DeliveryTime)
		seen.add(1)
		return nil
	})
	sender, random := r.open(broker.Config{}), rand.New(rand.NewPCG(1, 2))
	for i := range n {
		delay := 200*time.Millisecond + time.Duration(random.Int64N(int64(time.Second)))
		must(sender.Send(ctx, in, body, message.WithDelay(delay), message.WithProperty("i", i)))
	}
	harness.Must(sender.Close(ctx))
	seen.wait()
	expect("early messages", len(slices.DeleteFunc(slices.Clone(late), func(d time.Duration) bool { return d >= 0 })), 0)
	r.metrics["late, p50 ms"], r.metrics["late, most ms"] = percentile(late, 50), percentile(late, 100)
}

// idle counts the round trips of a client with one listener, at a proxy, once
// traffic has ended.
func idle(r *rig) {
	const n = 4 * harness.Concurrency
	window := r.period(idlePeriod)
	proxy, seen := r.proxy(), newCounter(n)
	r.client = r.open(broker.Config{URL: "redis://" + proxy.Addr()})
	r.listen(r.client, listener.Activation{Destination: in, Concurrency: harness.Concurrency}, func(context.Context, *delivery) error {
		seen.add(1)
		return nil
	})
	r.send(in, body, n)
	seen.wait()
	r.awaitDepth(in, "", 0)
	time.Sleep(300 * time.Millisecond)
	before := proxy.RoundTrips()
	time.Sleep(window)
	r.metrics["round trips/s"] = float64(proxy.RoundTrips()-before) / window.Seconds()
}
