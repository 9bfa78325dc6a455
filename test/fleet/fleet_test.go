// Package fleet_test checks that Redis's work follows the messages, and not the number of
// idle processes or of subscriptions. It counts commands, each test on a server of its own.
package fleet_test

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/internal/admin"
	"github.com/eilbote/eilbote/internal/engine"
	"github.com/eilbote/eilbote/internal/servers"
	"github.com/eilbote/eilbote/internal/testenv"
	"github.com/eilbote/eilbote/internal/testenv/rig"
	"github.com/eilbote/eilbote/listener"
	"github.com/eilbote/eilbote/message"
)

func TestMain(m *testing.M) { rig.Main(m, 12) }

var events = message.Topic("events")

// withoutRounds makes the lease so long that no renewal falls into a test.
var withoutRounds = rig.Lease(time.Hour)

// A bench is a site on a Redis that nothing else uses.
type bench struct {
	*rig.Site
	t      *testing.T
	server *servers.Redis
}

func open(t *testing.T, options ...rig.Option) bench {
	t.Helper()
	server := testenv.OwnRedis(t)
	return bench{rig.Open(t, server.URL(), options...), t, server}
}

var commandStat = regexp.MustCompile(`cmdstat_(\S+):calls=(\d+)`)

// calls returns how many commands Redis has run, and how many of them were scripts. It leaves
// out those that set up a connection.
func (b bench) calls() (commands, scripts float64) {
	stats, err := b.server.Do(b.t.Context(), "info", "commandstats").Text()
	require.NoError(b.t, err)
	for _, stat := range commandStat.FindAllStringSubmatch(stats, -1) {
		n, err := strconv.ParseFloat(stat[2], 64)
		require.NoError(b.t, err)
		switch stat[1] {
		case "info", "hello", "auth", "client|setinfo", "client|setname":
			continue
		case "time": // the first command of each
			scripts += n
		}
		commands += n
	}
	return commands, scripts
}

// cost returns the commands that each of some runs of work takes.
func (b bench) cost(runs int, work func()) float64 {
	before, _ := b.calls()
	for range runs {
		work()
	}
	after, _ := b.calls()
	return (after - before) / float64(runs)
}

func (b bench) awaitBlocked(readers int) {
	testenv.Eventually(b.t, "all readers to wait", func() bool {
		clients, err := b.server.Do(b.t.Context(), "info", "clients").Text()
		require.NoError(b.t, err)
		return regexp.MustCompile(fmt.Sprintf(`\nblocked_clients:%d\r`, readers)).MatchString(clients)
	})
}

// awaitAgenda waits for the topic's first step of upkeep, which visits every subscription once.
func (b bench) awaitAgenda() {
	raw := testenv.Raw(b.t, b.server.URL())
	testenv.Eventually(b.t, "the first step of upkeep", func() bool { return raw.HExists(b.t.Context(), b.Shard(events), "patrolled").Val() })
}

// subscriptions configures the topic with so many, of which the nth has the selector that is given for n.
func subscriptions(count int, selector func(n int) string) rig.Option {
	all := map[string]broker.SubscriptionConfig{}
	for n := range count {
		all[strconv.Itoa(n)] = broker.SubscriptionConfig{Selector: selector(n)}
	}
	return rig.Configure(events, broker.DestinationConfig{Subscriptions: all})
}

func TestAMessageCostsTheSameBesideManyIdleProcesses(t *testing.T) {
	testenv.Slow(t, testenv.Waits)
	t.Parallel()
	for name, c := range map[string]struct {
		activation listener.Activation
		options    []message.Option
	}{
		"plain":   {},
		"delayed": {options: []message.Option{message.WithDelay(20 * time.Millisecond)}},
		"timer":   {options: []message.Option{message.WithTimer("t"), message.WithDelay(20 * time.Millisecond)}},
		"limit":   {activation: listener.Activation{GlobalConcurrency: 1}},
		"rate":    {activation: listener.Activation{Rate: listener.Rate{Limit: 10, Per: time.Second}}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const runs = 20
			b, handled, processes := open(t, withoutRounds), make(chan struct{}, 1), 0
			costBeside := func(idle int) (cost, ofIdling float64) {
				for ; processes < idle; processes++ {
					b.Peer().Listen(func(context.Context, *rig.Delivery) error {
						time.Sleep(30 * time.Millisecond) // too slow to read ahead
						handled <- struct{}{}
						return nil
					}, c.activation)
				}
				pass := func() {
					b.Send(rig.In, "x", c.options...)
					rig.Await(t, "the handler", handled)
				}
				pass()
				b.awaitBlocked(idle)
				began := time.Now()
				cost = b.cost(runs, pass)
				// An idle reader sends two commands a second, however long a loaded machine takes.
				return cost, 2 * float64(idle) * time.Since(began).Seconds() / runs
			}
			few, _ := costBeside(8)
			many, ofIdling := costBeside(32)
			// Readers that start together also look at the lanes together, every five seconds. That
			// burst can fall into one measurement, and a cost for each process would be in all three.
			for range 2 {
				if again, idling := costBeside(32); again-idling < many-ofIdling {
					many, ofIdling = again, idling
				}
			}
			t.Logf("%.0f commands beside 8, and %.0f beside 32", few, many)
			require.Less(t, many-ofIdling, 1.5*few)
		})
	}
}

// Redis looks at each read that is blocked on a lane, for each message.
func TestOnlyEightFastProcessesWaitOnTheLanes(t *testing.T) {
	testenv.Slow(t, testenv.Waits)
	t.Parallel()
	const processes, proof = 11, 5 // messages that show a handler to be fast
	b, handled := open(t, withoutRounds), make(chan int, 1)
	containers, counts := make([]*listener.Container, processes), make([]int, processes)
	for i := range containers {
		containers[i] = b.Peer().Listen(func(context.Context, *rig.Delivery) error {
			handled <- i
			return nil
		})
	}
	pass := func() {
		b.Send(rig.In, "x")
		counts[rig.Await(t, "the handler", handled)]++
	}
	proveFast := func() {
		clear(counts)
		require.NoError(t, b.Admin.SetConcurrency(b.Context(), rig.In, "", 100)) // all take by script, and so in turn
		testenv.Eventually(t, "each handler to prove fast", func() bool {
			for range processes {
				pass()
			}
			return slices.Min(counts) >= proof
		})
		require.NoError(t, b.Admin.ResetLimits(b.Context(), rig.In, ""))
	}
	raw, mailbox := testenv.Raw(t, b.server.URL()), b.Mailbox(rig.In)
	testenv.Eventually(t, "eight with a seat, and the others as spares", func() bool {
		proveFast() // again and again, because a busy machine can make a handler seem slow
		for range 3 * processes {
			pass()
			seated := strings.Fields(raw.HGet(t.Context(), mailbox, "seats").Val())
			if len(seated) == 8 && raw.ZCard(t.Context(), mailbox+":spares").Val() == processes-8 {
				return true
			}
		}
		return false
	})
	for _, c := range containers[1:] {
		require.NoError(t, c.Stop(b.Context()))
		pass()
	}
}

func TestAMessagePassesConsumersThatNoLongerWait(t *testing.T) {
	rig.Run(t, func(t *testing.T, s *rig.Site) {
		s = s.Peer(withoutRounds)
		for range 6 {
			_, err := s.Queue(rig.In).ReceiveNoWait(s.Context())
			require.ErrorIs(t, err, broker.ErrNoMessage)
		}
		seen, _ := s.Record(listener.Activation{Destination: rig.In}, nil)
		raw := testenv.Raw(t, s.Config.URL)
		testenv.Eventually(t, "the listener to be first or second in line", func() bool {
			state := raw.HGetAll(t.Context(), s.Mailbox(rig.In)).Val()
			return state["line"] == "" && regexp.MustCompile(`^(\s+\S+){1,2}$`).MatchString(state["waiting"])
		})
		s.Send(rig.In, "x")
		rig.Await(t, "the message", seen)
	})
}

// Each process runs the same number of scripts in a second, so their size decides how the idle cost grows.
func TestIdleCostGrowsInProportionToSubscribers(t *testing.T) {
	testenv.Slow(t, testenv.Waits)
	t.Parallel()
	const lease = 2 * time.Second
	b := open(t, rig.Lease(lease))
	for range 30 {
		b.Peer().Listen(func(context.Context, *rig.Delivery) error { return nil }, listener.Activation{Destination: events, Mode: broker.Broadcast})
	}
	rig.Outlive(time.Now().Add(lease * 4 / 3)) // sweeps begin after a lease
	commands, scripts := b.calls()
	rig.Outlive(time.Now().Add(lease * 2 / 3))
	moreCommands, moreScripts := b.calls()
	each := (moreCommands - commands) / (moreScripts - scripts)
	t.Logf("%.1f commands for each script", each)
	require.Less(t, each, 30.0, "walking all subscriptions takes over 100")
}

// Every process reads its gauges, and a quiet listener looks whether messages wait for it.
func TestALookAtAQueueCostsTheSameBesideManyConsumers(t *testing.T) {
	t.Parallel()
	const others = 200
	metrics := sdkmetric.NewManualReader()
	b := open(t, withoutRounds)
	watcher := b.Peer(func(c *broker.Config) { c.MeterProvider = sdkmetric.NewMeterProvider(sdkmetric.WithReader(metrics)) })
	watcher.Queue(rig.In)
	for range others {
		b.Queue(rig.In)
	}
	client := (*engine.Client)(watcher.Client)
	for name, look := range map[string]func() error{
		"the gauges": func() error { return metrics.Collect(t.Context(), new(metricdata.ResourceMetrics)) },
		"a listener's watch": func() error {
			_, err := admin.Of(client).Waiting(t.Context(), client.Consumers()[0])
			return err
		},
	} {
		cost := b.cost(20, func() { require.NoError(t, look()) })
		t.Logf("%.0f commands for %s", cost, name)
		require.Greater(t, cost, 5.0, name)
		require.Less(t, cost, others/2.0, name)
	}
}

func TestWorkOnATopicFollowsTheSubscriptionsThatMatch(t *testing.T) {
	testenv.Slow(t, testenv.Waits)
	t.Parallel()
	const soon = 20 * time.Millisecond
	for name, c := range map[string]struct {
		options []message.Option
		field   string // of the mailbox, which counts the messages that upkeep has dealt with
	}{
		"promotion": {[]message.Option{message.WithDelay(soon)}, ""},
		"expiry":    {[]message.Option{message.WithTTL(soon)}, "dropped:expired"},
		"timer":     {[]message.Option{message.WithTimer("t"), message.WithDelay(soon)}, "in"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			costAmong := func(count int) float64 {
				b := open(t, withoutRounds, subscriptions(count, func(n int) string { return fmt.Sprint("n = ", n) }))
				raw, mailbox, sent, looks := testenv.Raw(t, b.server.URL()), b.Shard(events)+":m:0", 0, 0.0
				pass := func() {
					b.Send(events, "x", append([]message.Option{message.WithProperty("n", 0)}, c.options...)...)
					sent++
					testenv.Eventually(t, "upkeep", func() bool {
						looks++
						if c.field == "" {
							return raw.XLen(t.Context(), mailbox+":4").Val() == int64(sent)
						}
						return raw.HGet(t.Context(), mailbox, c.field).Val() == strconv.Itoa(sent)
					})
				}
				pass()
				b.awaitAgenda()
				looks = 0
				const runs = 4
				cost := b.cost(runs, pass)
				return cost - looks/runs
			}
			few, many := costAmong(10), costAmong(300)
			t.Logf("%.0f commands among 10, and %.0f among 300", few, many)
			require.Less(t, many, few+50, "a step more or less, but not one command for each subscription")
		})
	}
}

func TestASendCostsThreeCommandsForEachSubscriptionThatMatches(t *testing.T) {
	t.Parallel()
	b := open(t, withoutRounds, subscriptions(100, func(int) string { return "" }))
	send := func() { b.Send(events, "x") }
	send()
	b.awaitAgenda()
	require.Less(t, b.cost(20, send), 3*100+6.0)
}
