package scenarios

import (
	"context"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/eilbote/eilbote/bench/harness"
	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/internal/servers"
	"github.com/eilbote/eilbote/listener"
	"github.com/eilbote/eilbote/message"
)

func (r *rig) sendRelayDrain(body []byte, n int) {
	r.rate("send/s", n, func() { r.send(in, body, n) })
	r.rate("relay/s", n, func() { r.drain(in, out, harness.Concurrency, n) })
	r.awaitDepth(out, "", n)
	r.rate("drain/s", n, func() { r.drain(out, message.Destination{}, harness.Concurrency, n) })
}

func topic(subscriptions, n int) func(*rig) {
	return func(r *rig) {
		n := r.Size(n)
		t, seen := message.Topic("t"), newCounter(subscriptions*n)
		endpoints := make([]listener.Endpoint, subscriptions)
		for i := range endpoints {
			name := "s" + strconv.Itoa(i)
			endpoints[i] = listener.Bind(&handler{
				listener.Activation{Name: name, Destination: t, Subscription: name},
				func(context.Context, *delivery) error { seen.add(1); return nil },
			})
		}
		c := must(listener.New(r.client, listener.Config{}, endpoints...))
		harness.Must(c.Subscribe(ctx))
		r.rate("send/s", n, func() { r.send(t, body, n) })
		r.rate("copies drained/s", subscriptions*n, func() {
			harness.Must(c.Start(ctx))
			seen.wait()
			for i := range subscriptions {
				r.awaitDepth(t, "s"+strconv.Itoa(i), 0)
			}
		})
		harness.Must(c.Stop(ctx))
		seen.check()
	}
}

func bodies(size, n int) func(*rig) {
	return func(r *rig) { r.sendRelayDrain(make([]byte, size), r.Size(n)) }
}

func groups(r *rig) {
	const each = 20
	count := r.Size(1000)
	r.rate("send/s", count*each, func() {
		parallel(harness.Concurrency, count, func(g int) {
			for i := range each {
				must(r.client.Send(ctx, in, body, message.WithGroup(strconv.Itoa(g)), message.WithProperty("i", i)))
			}
		})
	})
	next, seen := make([]atomic.Int64, count), newCounter(count*each)
	r.rate("drain/s", count*each, func() {
		r.listen(r.client, listener.Activation{Destination: in, Concurrency: harness.Concurrency}, func(_ context.Context, d *delivery) error {
			if want := next[must(strconv.Atoi(d.Group))].Add(1) - 1; must(d.Properties.Int("i")) != want {
				return listener.Reject(fmt.Errorf("group %s is out of order", d.Group))
			}
			seen.add(1)
			return nil
		})
		seen.wait()
		r.awaitDepth(in, "", 0)
	})
	seen.check()
}

func alone(r *rig) {
	few, many := r.Size(3000), r.Size(100_000)
	r.rate("send/s", few, func() { parallel(1, few, func(int) { must(r.client.Send(ctx, out, body)) }) })
	r.rate("SendAll/s", many, func() { r.sendAll(in, many) })
	r.rate("drain/s", many, func() { r.drain(in, message.Destination{}, 1, many) })
}

func requests(r *rig) {
	few, many := r.Size(1000), r.Size(15_000)
	responder := r.open(broker.Config{})
	r.listen(responder, listener.Activation{Destination: in, Concurrency: harness.Concurrency}, func(ctx context.Context, d *delivery) error {
		return responder.Reply(ctx, d.Header, d.Body)
	})
	request := func(int) {
		ctx, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		expect("bytes in a reply", len(must(r.client.Request(ctx, in, body)).Body), len(body))
	}
	took := make([]time.Duration, few)
	for i := range took {
		started := time.Now()
		request(i)
		took[i] = time.Since(started)
	}
	r.metrics["one caller, p50 ms"] = percentile(took, 50)
	r.rate("64 callers, requests/s", many, func() { parallel(harness.Concurrency, many, request) })
}

func (r *rig) proxy() *servers.Proxy {
	proxy := must(servers.StartProxy(r.admin.Options().Addr))
	r.cleanups = append(r.cleanups, proxy.Stop)
	return proxy
}

func delayed(r *rig) {
	proxy := r.proxy()
	proxy.Delay(time.Millisecond)
	r.client = r.open(broker.Config{URL: "redis://" + proxy.Addr()})
	r.sendRelayDrain(body, r.Size(25_000))
}

// traced samples every span and exports it to nowhere.
func traced(r *rig) {
	provider := trace.NewTracerProvider(trace.WithBatcher(tracetest.NewNoopExporter(), trace.WithBlocking()))
	r.cleanups = append(r.cleanups, func() { harness.Must(provider.Shutdown(ctx)) })
	r.client = r.open(broker.Config{TracerProvider: provider})
	r.sendRelayDrain(body, r.Size(30_000))
}
