package scenarios

import (
	"context"
	"strconv"
	"time"

	"github.com/eilbote/eilbote/bench/harness"
	"github.com/eilbote/eilbote/internal/servers"
	"github.com/eilbote/eilbote/listener"
	"github.com/eilbote/eilbote/message"
	"github.com/eilbote/eilbote/saga"
	"github.com/eilbote/eilbote/tx"
	"github.com/eilbote/eilbote/tx/postgres"
)

// A process has three steps, each of which inserts one effect. The table has no unique key, so an
// effect that happens twice shows in the count.
const (
	processSteps  = 3
	createEffects = "CREATE TABLE effects (process integer NOT NULL, step integer NOT NULL, body bytea NOT NULL)"
	insertEffect  = "INSERT INTO effects (process, step, body) VALUES ($1, $2, $3)"
)

// An order is the input of a process.
type order struct {
	Number int
	Body   []byte
}

// threeSteps runs n processes in each of four shapes, and records their rates and the ratios of this round.
//
// All shapes get a new database on the same server, 64 workers and a pool of 32 open connections, which
// also serves the system's own upkeep. A step's insert commits with the system's record of that step, so
// it happens exactly once. The clock stops when the database shows every process as ended.
//
// The pair to compare is "saga" and "DBOS queue". Each works off a backlog, which is stored before the
// clock starts and which any number of processes could share, with one transaction for each step.
// "DBOS direct" has no backlog: its caller runs the workflow, and the clock includes storing its start.
// "saga with Asks" does more than the others: two of its steps could be in other services.
func threeSteps(r *rig, n int) {
	shapes := []struct {
		name string
		run  func(r *rig, db database, metric string, n int)
	}{{"saga", chainedSaga}, {"DBOS queue", queuedWorkflows}, {"saga with Asks", askingSaga}, {"DBOS direct", directWorkflows}}
	server := r.startPostgres()
	for i := range shapes {
		shape := shapes[(r.Round+i)%len(shapes)] // each round begins with another
		onRig(r.Options, func(own *rig) {
			db := own.newPostgres(server)
			must(db.ExecContext(ctx, createEffects))
			shape.run(own, db, shape.name+"/s", n)
			checkEffects(db.Database, n)
			r.metrics[shape.name+"/s"] = own.metrics[shape.name+"/s"]
		})
	}
	for _, ours := range []string{"saga", "saga with Asks"} {
		for _, theirs := range []string{"DBOS queue", "DBOS direct"} {
			r.metrics[ours+", × "+theirs] = r.metrics[ours+"/s"] / r.metrics[theirs+"/s"]
		}
	}
}

// checkEffects asks neither system: each step of each process must have left one row, with the input.
func checkEffects(db *tx.Database, n int) {
	expect("effects", count(db, "effects"), processSteps*n)
	expect("different effects", count(db,
		"(SELECT DISTINCT process, step FROM effects WHERE process BETWEEN 0 AND $1 AND step BETWEEN 1 AND $2 AND body = $3) AS found",
		n-1, processSteps, body), processSteps*n)
}

type database struct {
	*tx.Database
	url string
}

func (r *rig) startPostgres() *servers.Postgres {
	server := must(servers.StartPostgres(ctx, servers.PostgresConfig{Fsync: true}))
	r.cleanups = append(r.cleanups, server.Stop)
	return server
}

func (r *rig) newPostgres(server *servers.Postgres) database {
	url := must(server.NewDatabase(ctx))
	db := must(postgres.Open(url))
	r.cleanups = append(r.cleanups, func() { harness.Must(db.Close()) })
	return database{db, url}
}

func count(db *tx.Database, from string, args ...any) (rows int) {
	harness.Must(db.QueryRowContext(ctx, "SELECT count(*) FROM "+from, args...).Scan(&rows))
	return rows
}

func awaitCount(db *tx.Database, from string, want int) {
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(time.Millisecond) {
		if got := count(db, from); got == want || time.Now().After(deadline) {
			expect("rows of "+from, got, want)
			return
		}
	}
}

const endedSagas = "eilbote_sagas WHERE outcome = 'done'"

// A definition is a saga with the default settings, but for its concurrency.
type definition[S any] struct {
	concurrency int
	steps       []saga.Step[S]
}

func (d definition[S]) Config() saga.Config {
	return saga.Config{Name: "process", Concurrency: d.concurrency}
}

func (d definition[S]) Steps() []saga.Step[S] { return d.steps }

// open returns the saga's runner, and a function that starts its listeners and some others.
func (d definition[S]) open(r *rig, db *tx.Database, others ...listener.Endpoint) (runner *saga.Runner[S], start func()) {
	manager := must(tx.Open(ctx, r.client, tx.Config{App: "bench", Database: db}))
	r.cleanups = append(r.cleanups, func() { harness.Must(manager.Close(ctx)) })
	runner = must(saga.Open(ctx, r.client, manager, d))
	return runner, func() {
		r.start(r.client, listener.Config{Transactions: manager}, append(runner.Endpoints(), others...)...)
	}
}

// A worker is an ordinary handler, of the commands in the queue out.
type worker[T any] struct {
	concurrency int
	handle      func(context.Context, *listener.Delivery[T]) error
}

func (w worker[T]) Activation() listener.Activation {
	return listener.Activation{Destination: out, Concurrency: w.concurrency}
}

func (w worker[T]) OnMessage(ctx context.Context, d *listener.Delivery[T]) error {
	return w.handle(ctx, d)
}

func orderKey(d *listener.Delivery[order]) string { return strconv.Itoa(d.Body.Number) }

// chainedSaga has each step send the message for the next. All go through one queue, so the
// three steps share the 64 workers.
func chainedSaga(r *rig, db database, metric string, n int) {
	ended := newCounter(n)
	from := func(step int) saga.From { return saga.From{Destination: in, Type: stepType(step)} }
	run := func(step int) func(context.Context, *saga.Instance[order], *listener.Delivery[order]) error {
		return func(ctx context.Context, i *saga.Instance[order], d *listener.Delivery[order]) error {
			if step == 1 {
				i.State = d.Body
			}
			if _, err := db.ExecContext(ctx, insertEffect, i.State.Number, step, i.State.Body); err != nil {
				return err
			}
			if step == processSteps {
				i.End("done")
				ended.add(1)
				return nil
			}
			_, err := r.client.Send(ctx, in, order{Number: i.State.Number}, message.WithType(stepType(step+1)))
			return err
		}
	}
	_, start := definition[order]{harness.Concurrency, []saga.Step[order]{
		saga.Start(from(1), orderKey, run(1)), saga.On(from(2), orderKey, run(2)), saga.On(from(3), orderKey, run(3)),
	}}.open(r, db.Database)
	r.runOrders(db, metric, start, ended)
}

func stepType(step int) string { return "step" + strconv.Itoa(step) }

// askingSaga inserts the first effect as it starts, and asks a handler for each of the others. That makes
// five transactions. The starts, the handler and the replies each get a third of the 64 workers.
func askingSaga(r *rig, db database, metric string, n int) {
	type command struct {
		Order order
		Step  int
	}
	const third = harness.Concurrency / 3
	ended := newCounter(n)
	ask := func(ctx context.Context, i *saga.Instance[order], step int) error {
		_, err := i.Ask(ctx, "effect", out, command{i.State, step})
		return err
	}
	_, start := definition[order]{third, []saga.Step[order]{
		saga.Start(saga.From{Destination: in}, orderKey, func(ctx context.Context, i *saga.Instance[order], d *listener.Delivery[order]) error {
			i.State = d.Body
			if _, err := db.ExecContext(ctx, insertEffect, i.State.Number, 1, i.State.Body); err != nil {
				return err
			}
			return ask(ctx, i, 2)
		}),
		saga.OnReply("effect", func(ctx context.Context, i *saga.Instance[order], done *listener.Delivery[int]) error {
			if done.Body < processSteps {
				return ask(ctx, i, done.Body+1)
			}
			i.End("done")
			ended.add(1)
			return nil
		}),
	}}.open(r, db.Database, listener.Bind(worker[command]{third, func(ctx context.Context, d *listener.Delivery[command]) error {
		if _, err := db.ExecContext(ctx, insertEffect, d.Body.Order.Number, d.Body.Step, d.Body.Order.Body); err != nil {
			return err
		}
		return r.client.Reply(ctx, d.Header, d.Body.Step)
	}}))
	r.runOrders(db, metric, start, ended)
}

// runOrders also waits until Redis has seen the last acknowledgement of the queue in.
func (r *rig) runOrders(db database, metric string, start func(), ended *counter) {
	r.sendEach(in, ended.want, func(i int) *message.Message { return must(message.New(order{i, body}, message.WithType(stepType(1)))) })
	warm(db.DB())
	r.rate(metric, ended.want, func() {
		start()
		ended.wait()
		awaitCount(db.Database, endedSagas, ended.want)
		r.awaitDepth(in, "", 0)
	})
	ended.check()
}
