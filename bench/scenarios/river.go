package scenarios

import (
	"context"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"

	"github.com/eilbote/eilbote/bench/harness"
	"github.com/eilbote/eilbote/tx"
)

type billArgs struct{ Body []byte }

func (billArgs) Kind() string { return "bill" }

// billWorker does the SQL handler's work with the same guarantee: the bill, the
// next job and this job's completion commit together.
type billWorker struct {
	river.WorkerDefaults[billArgs]
	pool *pgxpool.Pool
	seen *counter
}

func (w *billWorker) Work(ctx context.Context, job *river.Job[billArgs]) error {
	defer w.seen.add(1)
	return pgx.BeginFunc(ctx, w.pool, func(t pgx.Tx) error {
		if _, err := t.Exec(ctx, insertBill, job.Args.Body); err != nil {
			return err
		}
		if _, err := river.ClientFromContext[pgx.Tx](ctx).InsertTx(ctx, t, job.Args, &river.InsertOpts{Queue: harness.Out}); err != nil {
			return err
		}
		_, err := river.JobCompleteTx[*riverpgxv5.Driver](ctx, t, job)
		return err
	})
}

func riverWorker(r *rig, db *tx.Database, url string, n int) {
	config := must(pgxpool.ParseConfig(url))
	config.MaxConns, config.MinConns = poolSize, poolSize
	pool := must(pgxpool.NewWithConfig(ctx, config))
	defer pool.Close()
	driver, quiet := riverpgxv5.New(pool), slog.New(slog.DiscardHandler)
	must(must(rivermigrate.New(driver, &rivermigrate.Config{Logger: quiet})).Migrate(ctx, rivermigrate.DirectionUp, nil))

	workers, seen := river.NewWorkers(), newCounter(n)
	river.AddWorker(workers, &billWorker{pool: pool, seen: seen})
	client := must(river.NewClient(driver, &river.Config{
		Queues:  map[string]river.QueueConfig{harness.In: {MaxWorkers: harness.Concurrency}},
		Workers: workers, Logger: quiet, FetchCooldown: time.Millisecond, FetchPollInterval: 10 * time.Millisecond,
	}))
	jobs := make([]river.InsertManyParams, n)
	for i := range jobs {
		jobs[i] = river.InsertManyParams{Args: billArgs{body}, InsertOpts: &river.InsertOpts{Queue: harness.In}}
	}
	must(client.InsertMany(ctx, jobs))
	must(db.ExecContext(ctx, "ANALYZE river_job"))
	r.rate("bills/s", n, func() {
		harness.Must(client.Start(ctx))
		seen.wait()
	})
	harness.Must(client.Stop(ctx))
	seen.check()
	var sent int
	harness.Must(db.QueryRowContext(ctx, "SELECT count(*) FROM river_job WHERE queue = $1", harness.Out).Scan(&sent))
	expect("jobs inserted", sent, n)
}
