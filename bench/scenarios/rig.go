// Package scenarios measures Eilbote beyond the workloads that it shares with its
// peers. Every scenario checks its counts.
package scenarios

import (
	"context"
	"fmt"
	"log/slog"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/eilbote/eilbote/bench/harness"
	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/internal/servers"
	"github.com/eilbote/eilbote/listener"
	"github.com/eilbote/eilbote/message"
)

var (
	ctx     = context.Background()
	in, out = message.Queue(harness.In), message.Queue(harness.Out)
	body    = make([]byte, harness.BodySize)
)

// The rounds that a scenario takes part in.
const always, once = 0, 1

// idlePeriod holds a whole number of each of an idle client's cycles.
const idlePeriod = 10 * time.Second

// scenario runs on a new Redis without persistence.
func scenario(name string, rounds int, run func(*rig)) harness.Subject {
	return harness.Subject{Name: name, Rounds: rounds, Run: func(o harness.Options) harness.Metrics { return onRig(o, run) }}
}

// sized gives a scenario its size, which -shrink divides.
func sized(n int, run func(r *rig, n int)) func(*rig) {
	return func(r *rig) { run(r, r.Size(n)) }
}

func onRig(o harness.Options, run func(*rig)) harness.Metrics {
	server := harness.StartRedis(servers.RedisConfig{})
	defer server.Stop()
	r := &rig{Options: o, admin: redis.NewClient(&redis.Options{Addr: server.Addr}), metrics: harness.Metrics{}}
	defer r.admin.Close()
	r.client = r.open(broker.Config{})
	run(r)
	for _, cleanup := range slices.Backward(r.cleanups) {
		cleanup()
	}
	return r.metrics
}

type rig struct {
	harness.Options
	admin    *redis.Client
	client   *broker.Client
	metrics  harness.Metrics
	cleanups []func()
}

func must[T any](value T, err error) T {
	harness.Must(err)
	return value
}

func (r *rig) open(config broker.Config) *broker.Client {
	if config.URL == "" {
		config.URL = "redis://" + r.admin.Options().Addr
	}
	config.Logger = slog.New(slog.DiscardHandler)
	client := must(broker.Open(ctx, config))
	r.cleanups = append(r.cleanups, func() { harness.Must(client.Close(ctx)) })
	return client
}

type delivery = listener.Delivery[[]byte]

type handler struct {
	activation listener.Activation
	handle     func(context.Context, *delivery) error
}

func (h *handler) Activation() listener.Activation { return h.activation }

func (h *handler) OnMessage(ctx context.Context, d *delivery) error { return h.handle(ctx, d) }

func (r *rig) start(client *broker.Client, config listener.Config, endpoints ...listener.Endpoint) (stop func()) {
	c := must(listener.New(client, config, endpoints...))
	harness.Must(c.Start(ctx))
	stop = func() { harness.Must(c.Stop(ctx)) }
	r.cleanups = append(r.cleanups, stop)
	return stop
}

func (r *rig) listen(client *broker.Client, a listener.Activation, handle func(context.Context, *delivery) error) (stop func()) {
	return r.start(client, listener.Config{}, listener.Bind(&handler{a, handle}))
}

// period divides a time by -shrink, down to a quarter of a second.
func (r *rig) period(d time.Duration) time.Duration {
	return max(d/time.Duration(r.Shrink), 250*time.Millisecond)
}

// rate records how many times a second work does its n things.
func (r *rig) rate(name string, n int, work func()) {
	runtime.GC()
	started := time.Now()
	work()
	r.metrics[name] = float64(n) / time.Since(started).Seconds()
}

// parallel calls do n times, on the given number of goroutines.
func parallel(goroutines, n int, do func(i int)) {
	var wg sync.WaitGroup
	for g := range goroutines {
		wg.Go(func() {
			for i := g; i < n; i += goroutines {
				do(i)
			}
		})
	}
	wg.Wait()
}

func (r *rig) send(to message.Destination, body []byte, n int) {
	parallel(harness.Concurrency, n, func(int) { must(r.client.Send(ctx, to, body)) })
}

func (r *rig) sendAll(to message.Destination, n int) {
	m := must(message.New(body))
	r.sendEach(to, n, func(int) *message.Message { return m })
}

func (r *rig) sendEach(to message.Destination, n int, numbered func(i int) *message.Message) {
	expect("messages sent", must(r.client.SendAll(ctx, to, func(yield func(*message.Message) bool) {
		for i := 0; i < n && yield(numbered(i)); i++ {
			continue
		}
	})), n)
}

// drain handles a backlog of n, and sends each body on to forward unless that is
// zero. It returns when Redis has seen the last acknowledgement.
func (r *rig) drain(from, forward message.Destination, concurrency, n int) {
	r.drainTo(0, from, forward, concurrency, n)
}

// drainTo is drain for a queue in which some messages stay.
func (r *rig) drainTo(left int, from, forward message.Destination, concurrency, n int) {
	seen := newCounter(n)
	stop := r.listen(r.client, listener.Activation{Destination: from, Concurrency: concurrency}, func(ctx context.Context, d *delivery) (err error) {
		seen.add(1)
		if !forward.IsZero() {
			_, err = r.client.Send(ctx, forward, d.Body)
		}
		return err
	})
	seen.wait()
	r.awaitDepth(from, "", left)
	stop()
	seen.check()
}

func (r *rig) awaitDepth(d message.Destination, subscription string, want int) {
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(time.Millisecond) {
		depth := must(r.client.Admin().Depth(ctx, d, subscription))
		if got := int(depth.Ready + depth.InFlight + depth.Waiting); got == want || time.Now().After(deadline) {
			expect("messages in "+d.String(), got, want)
			return
		}
	}
}

func expect(what string, got, want int) {
	if got != want {
		panic(fmt.Sprintf("%s: %d, want %d", what, got, want))
	}
}

type counter struct {
	count atomic.Int64
	want  int
	done  chan struct{}
}

func newCounter(want int) *counter { return &counter{want: want, done: make(chan struct{})} }

func (c *counter) add(n int) {
	if c.count.Add(int64(n)) == int64(c.want) {
		close(c.done)
	}
}

// wait is patient for as long as the count rises.
func (c *counter) wait() {
	for had := int64(-1); c.count.Load() > had; {
		had = c.count.Load()
		select {
		case <-c.done:
			return
		case <-time.After(2 * time.Minute):
		}
	}
	c.check()
}

func (c *counter) check() { expect("messages handled", int(c.count.Load()), c.want) }

// percentile returns milliseconds.
func percentile(durations []time.Duration, p int) float64 {
	slices.Sort(durations)
	return durations[min(len(durations)*p/100, len(durations)-1)].Seconds() * 1000
}
