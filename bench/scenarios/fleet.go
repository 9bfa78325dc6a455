package scenarios

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/eilbote/eilbote/bench/harness"
	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/listener"
	"github.com/eilbote/eilbote/message"
)

// The cases of the fleet's scenarios.
var (
	ClientCounts       = []int{1, 10, 30, 300}
	ListenerCounts     = []int{30, 100}
	SubscriptionCounts = []int{1, 1000}
)

// The cases of LargeMessage.
const (
	NoneBefore  = "none"
	LargeBefore = "one delayed, and one of 5 MiB"
)

// Case returns the name that a metric has in one case of a scenario.
func Case[T int | string](which T, metric string) string { return fmt.Sprint(which, ": ", metric) }

// sideBySide runs a scenario in several sizes at once, each on its own Redis. They mostly wait.
func sideBySide(name string, sizes []int, run func(r *rig, n int)) harness.Subject {
	return harness.Subject{Name: name, Rounds: once, Run: func(o harness.Options) harness.Metrics {
		var mu sync.Mutex
		all := harness.Metrics{}
		parallel(len(sizes), len(sizes), func(i int) {
			metrics := onRig(o, sized(sizes[i], run))
			mu.Lock()
			defer mu.Unlock()
			for metric, value := range metrics {
				all[Case(sizes[i], metric)] = value
			}
		})
		return all
	}}
}

// A cost is what Redis has spent. Its commands include those that scripts call.
type cost struct{ commands, micros, seconds float64 }

func (r *rig) costOf(work func()) cost {
	spent := func() (commands, micros float64) {
		info := must(r.admin.Info(ctx, "stats", "cpu").Result())
		return harness.SumFields(info, "total_commands_processed"), 1e6 * harness.SumFields(info, "used_cpu_sys", "used_cpu_user")
	}
	commandsBefore, microsBefore := spent()
	started := time.Now()
	work()
	seconds := time.Since(started).Seconds()
	commands, micros := spent()
	return cost{commands - commandsBefore - 1, micros - microsBefore, seconds} // less the first INFO
}

// idleCost records what Redis spends while nothing is sent. It first lets two default leases of 15 s
// pass. After one, a client's rounds of upkeep include a sweep. After two, each quiet listener looks
// at its mailbox, as it then does once a minute, and that must not count as the cost of messages.
func (r *rig) idleCost() cost {
	time.Sleep(r.period(33 * time.Second))
	idle := r.costOf(func() { time.Sleep(r.period(idlePeriod)) })
	r.metrics["idle commands/s"], r.metrics["idle % of a core"] = idle.commands/idle.seconds, idle.micros/idle.seconds/1e4
	return idle
}

// loneMessages calls exchange, which sends a message and waits until it is handled, ten times a second.
// It records what Redis spends on each, with and without what it would have spent idle.
func (r *rig) loneMessages(exchange func()) {
	const gap = 100 * time.Millisecond
	exchange() // loads the scripts, and starts the sender's upkeep
	idle, n := r.idleCost(), int(r.period(idlePeriod)/gap)
	busy := r.costOf(func() {
		started := time.Now()
		for i := range n {
			exchange()
			time.Sleep(time.Until(started.Add(time.Duration(i+1) * gap)))
		}
	})
	share := busy.seconds / idle.seconds
	r.metrics["commands/message"] = (busy.commands - share*idle.commands) / float64(n)
	r.metrics["µs/message"] = (busy.micros - share*idle.micros) / float64(n)
	r.metrics["commands/message with idle"] = busy.commands / float64(n)
}

// A handover passes the ID of each handled message to its sender.
type handover chan string

func (h handover) handle(_ context.Context, d *delivery) error {
	h <- d.ID
	return nil
}

func (h handover) await(sent message.Header) {
	select {
	case id := <-h:
		if id != sent.ID {
			panic("handled " + id + " in place of " + sent.ID)
		}
	case <-time.After(time.Minute):
		panic("the message " + sent.ID + " is not handled")
	}
}

// besideIdleClients has n clients listen to one queue, with handlers that take 30 ms.
func besideIdleClients(r *rig, n int) {
	handled := make(handover)
	for range n {
		r.listen(r.open(broker.Config{}), listener.Activation{Destination: in}, func(ctx context.Context, d *delivery) error {
			time.Sleep(30 * time.Millisecond)
			return handled.handle(ctx, d)
		})
	}
	r.loneMessages(func() { handled.await(must(r.client.Send(ctx, in, body))) })
	r.awaitDepth(in, "", 0)
}

// idleBroadcasts has n clients listen to one topic, and checks afterwards that each still gets a copy.
func idleBroadcasts(r *rig, n int) {
	seen := newCounter(n)
	for range n {
		r.listen(r.open(broker.Config{}), listener.Activation{Destination: events, Mode: broker.Broadcast}, func(context.Context, *delivery) error {
			seen.add(1)
			return nil
		})
	}
	r.idleCost()
	r.metrics["idle commands/s/listener"] = r.metrics["idle commands/s"] / float64(n)
	must(r.client.Send(ctx, events, body))
	seen.wait()
}

// delayedToTopic sends with a delay to a topic with n subscriptions, of which one matches and has a listener.
func delayedToTopic(r *rig, n int) {
	subscriptions := map[string]broker.SubscriptionConfig{}
	for i := range n {
		subscriptions[fmt.Sprint("s", i)] = broker.SubscriptionConfig{Selector: fmt.Sprint("tenant = ", i)}
	}
	r.client = r.open(broker.Config{Destinations: map[string]broker.DestinationConfig{events.Name(): {Kind: "topic", Subscriptions: subscriptions}}})
	handled := make(handover)
	r.listen(r.client, listener.Activation{Destination: events, Subscription: "s0", Selector: subscriptions["s0"].Selector}, handled.handle)
	r.loneMessages(func() {
		handled.await(must(r.client.Send(ctx, events, body, message.WithProperty("tenant", 0), message.WithDelay(30*time.Millisecond))))
	})
	for name := range subscriptions {
		r.awaitDepth(events, name, 0)
	}
}

// afterLargeMessage sends and drains tiny messages in a new queue, and in one that has had a large message.
// A delayed one keeps that queue from ever being empty.
func afterLargeMessage(o harness.Options) harness.Metrics {
	all := harness.Metrics{}
	for _, before := range []string{NoneBefore, LargeBefore} {
		onRig(o, sized(20_000, func(r *rig, n int) {
			waiting := 0
			if before == LargeBefore {
				waiting = 1
				must(r.client.Send(ctx, in, body, message.WithDelay(24*time.Hour)))
				must(r.client.Send(ctx, in, make([]byte, 5<<20)))
				r.drainTo(waiting, in, message.Destination{}, 1, 1)
			}
			tiny := must(message.New([]byte{1}))
			spent := r.costOf(func() {
				r.sendEach(in, n, func(int) *message.Message { return tiny })
				r.drainTo(waiting, in, message.Destination{}, harness.Concurrency, n)
			})
			all[Case(before, "commands/message")], all[Case(before, "µs/message")] = spent.commands/float64(n), spent.micros/float64(n)
			all[Case(before, "s")] = spent.seconds
		}))
	}
	return all
}
