package scenarios

import (
	"context"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"sync"
	"time"

	"github.com/eilbote/eilbote/bench/harness"
	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/listener"
	"github.com/eilbote/eilbote/message"
)

const (
	workerVariable = "EILBOTE_BENCH_WORKER" // the URL, in a process that is to be a slow worker
	slowWorkers    = 4
	urgent         = 9
)

// A task is one run of a slow handler.
type task struct {
	Priority   int
	Start, End time.Time
}

// ServeAsWorker reports false unless this process is a scenario's worker. One of slowHandlers'
// handles messages until its input ends, and then prints its tasks.
func ServeAsWorker() bool {
	url := os.Getenv(workerVariable)
	if url == "" {
		return serveAsProjector()
	}
	var mu sync.Mutex
	var tasks []task
	r := new(rig)
	stop := r.listen(r.open(broker.Config{URL: url}), listener.Activation{Destination: in, Concurrency: slowWorkers}, func(_ context.Context, d *delivery) error {
		start := time.Now()
		time.Sleep(time.Duration(must(d.Properties.Int("ms"))) * time.Millisecond)
		mu.Lock()
		defer mu.Unlock()
		tasks = append(tasks, task{d.Priority, start, time.Now()})
		return nil
	})
	must(io.Copy(io.Discard, os.Stdin))
	stop()
	harness.Must(json.NewEncoder(os.Stdout).Encode(tasks))
	return true
}

func (r *rig) startWorker() (stop func() []task) {
	cmd := exec.Command(must(os.Executable()))
	cmd.Env, cmd.Stderr = append(os.Environ(), workerVariable+"=redis://"+r.admin.Options().Addr), os.Stderr
	input, output := must(cmd.StdinPipe()), must(cmd.StdoutPipe())
	harness.Must(cmd.Start())
	return func() (tasks []task) {
		harness.Must(input.Close())
		harness.Must(json.NewDecoder(output).Decode(&tasks))
		harness.Must(cmd.Wait())
		return tasks
	}
}

func (r *rig) awaitInFlight(n int64) {
	for start := time.Now(); must(r.client.Admin().Depth(ctx, in, "")).InFlight < n; time.Sleep(time.Millisecond) {
		if time.Since(start) > time.Minute {
			panic("the workers were never all busy")
		}
	}
}

// slowHandlers gives two processes of four workers a backlog of 1 s tasks, and sends
// an urgent one while all are busy.
func slowHandlers(r *rig) {
	const n = 24
	takes := message.WithProperty("ms", r.period(time.Second).Milliseconds())
	r.sendEach(in, n-1, func(int) *message.Message { return must(message.New(body, takes)) })
	stopA, stopB := r.startWorker(), r.startWorker()
	r.awaitInFlight(2 * slowWorkers)
	must(r.client.Send(ctx, in, body, takes, message.WithPriority(urgent)))
	r.awaitDepth(in, "", 0)
	a, b := stopA(), stopB()
	expect("tasks", len(a)+len(b), n)

	var freed, started time.Time
	for _, t := range append(a, b...) {
		if freed.IsZero() || t.End.Before(freed) {
			freed = t.End
		}
		if t.Priority == urgent {
			started = t.Start
		}
	}
	r.metrics["larger share, %"] = 100 * float64(max(len(a), len(b))) / n
	r.metrics["urgent start after a worker is free, ms"] = started.Sub(freed).Seconds() * 1000
}
