package scenarios

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"time"

	"github.com/eilbote/eilbote/bench/harness"
	"github.com/eilbote/eilbote/listener"
	"github.com/eilbote/eilbote/saga"
	"github.com/eilbote/eilbote/tx"
	"github.com/eilbote/eilbote/tx/sqlite"
)

func (r *rig) newSQLite() *tx.Database {
	dir := must(os.MkdirTemp("", "eilbote-bench"))
	db := must(sqlite.Open(filepath.Join(dir, "bench.db")))
	r.cleanups = append(r.cleanups, func() {
		harness.Must(db.Close())
		harness.Must(os.RemoveAll(dir))
	})
	return db
}

func repliesOnPostgres(r *rig, few int) {
	r.manyReplies(r.newPostgres(r.startPostgres()).Database, few)
}

func repliesOnSQLite(r *rig, few int) { r.manyReplies(r.newSQLite(), few) }

// manyReplies compares an instance that waits for few replies with one that waits for ten times as many.
// Each sends all its Asks as it starts, numbered from 1, and adds up the numbers that a handler sends back.
// The clock runs from the send of the start until the instance's end can be read.
func (r *rig) manyReplies(db *tx.Database, few int) {
	type tally struct{ Replies, Sum int }
	type instance = saga.Instance[tally]
	type number = listener.Delivery[int]
	ending := make(chan struct{}, 1)
	runner, start := definition[tally]{harness.Concurrency, []saga.Step[tally]{
		saga.Start(saga.From{Destination: in}, func(d *number) string { return d.ID }, func(ctx context.Context, i *instance, d *number) error {
			for n := range d.Body {
				if _, err := i.Ask(ctx, "echo", out, n+1); err != nil {
					return err
				}
			}
			return nil
		}),
		saga.OnReply("echo", func(_ context.Context, i *instance, d *number) error {
			i.State.Replies++
			i.State.Sum += d.Body
			if i.Pending("echo") == 0 {
				i.End("done")
				ending <- struct{}{}
			}
			return nil
		}),
	}}.open(r, db, listener.Bind(worker[int]{harness.Concurrency, func(ctx context.Context, d *number) error {
		return r.client.Reply(ctx, d.Header, d.Body)
	}}))
	start()

	ended := 0
	seconds := func(n int) float64 {
		runtime.GC()
		started := time.Now()
		key := must(r.client.Send(ctx, in, n)).ID
		select {
		case <-ending:
		case <-time.After(5 * time.Minute):
			panic("an instance still waits for some of its " + strconv.Itoa(n) + " replies")
		}
		ended++
		awaitCount(db, endedSagas, ended)
		took := time.Since(started)
		state := must(runner.Get(ctx, key)).State
		expect("replies", state.Replies, n)
		expect("the sum of the replies", state.Sum, n*(n+1)/2)
		return took.Seconds()
	}
	seconds(few) // warms up, since a slow first run would flatter the ratio
	short, long := seconds(few), seconds(10*few)
	r.metrics[fmt.Sprintf("%d replies, s", few)], r.metrics[fmt.Sprintf("%d replies, s", 10*few)] = short, long
	r.metrics["ten times the replies, × the time"] = long / short
}
