package scenarios

import (
	"runtime/metrics"
	"strings"
	"time"

	"github.com/eilbote/eilbote/bench/harness"
	"github.com/eilbote/eilbote/message"
)

// backlog watches the worker's heap and Redis's slow log while it drains.
func backlog(r *rig, n int) {
	defer r.watchScripts()()
	r.sendAll(in, n)
	peak := watchHeap()
	r.rate("drain/s", n, func() { r.drain(in, message.Destination{}, harness.Concurrency, n) })
	r.metrics["peak live heap, MB"] = peak() / 1e6
}

// watchScripts records the longest script that runs until stop is called.
func (r *rig) watchScripts() (stop func()) {
	harness.Must(r.admin.ConfigSet(ctx, "slowlog-log-slower-than", "1000").Err())
	harness.Must(r.admin.ConfigSet(ctx, "slowlog-max-len", "200000").Err())
	harness.Must(r.admin.Do(ctx, "SLOWLOG", "RESET").Err())
	return func() {
		var longest time.Duration
		for _, entry := range must(r.admin.SlowLogGet(ctx, -1).Result()) {
			if strings.HasPrefix(strings.ToUpper(entry.Args[0]), "EVAL") {
				longest = max(longest, entry.Duration)
			}
		}
		r.metrics["longest script, ms"] = longest.Seconds() * 1000
		harness.Must(r.admin.ConfigSet(ctx, "slowlog-log-slower-than", "10000").Err())
		harness.Must(r.admin.Do(ctx, "SLOWLOG", "RESET").Err())
	}
}

// watchHeap samples the live heap until peak is called.
func watchHeap() (peak func() float64) {
	result := make(chan float64)
	go func() {
		ticker, sample := time.NewTicker(20*time.Millisecond), []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
		defer ticker.Stop()
		var most float64
		for {
			select {
			case <-ticker.C:
				metrics.Read(sample)
				most = max(most, float64(sample[0].Value.Uint64()))
			case result <- most:
				return
			}
		}
	}()
	return func() float64 { return <-result }
}
