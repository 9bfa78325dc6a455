package scenarios

import (
	"context"
	"database/sql"
	"strings"

	"github.com/eilbote/eilbote/bench/harness"
	"github.com/eilbote/eilbote/listener"
	"github.com/eilbote/eilbote/tx"
)

const (
	poolSize    = 32 // the default of postgres.Open, and given to all
	createTable = "CREATE TABLE bills (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, body bytea NOT NULL)"
	insertBill  = "INSERT INTO bills (body) VALUES ($1)"
)

// bills has run store n bills in a new database.
func bills(n int, run func(r *rig, db *tx.Database, url string, n int)) func(*rig) {
	return sized(n, func(r *rig, n int) {
		db := r.newPostgres(r.startPostgres())
		must(db.ExecContext(ctx, createTable))
		run(r, db.Database, db.url, n)
		expect("bills", count(db.Database, "bills"), n)
	})
}

// warm opens the pool's connections, so that no scenario is charged for that.
func warm(db *sql.DB) {
	conns := make([]*sql.Conn, poolSize-2)
	parallel(4, len(conns), func(i int) { conns[i] = must(db.Conn(ctx)) })
	for _, conn := range conns {
		harness.Must(conn.Close())
	}
}

func insertAlone(r *rig, db *tx.Database, _ string, n int) {
	warm(db.DB())
	r.rate("bills/s", n, func() {
		parallel(harness.Concurrency, n, func(int) {
			t := must(db.DB().BeginTx(ctx, nil))
			must(t.ExecContext(ctx, insertBill, body))
			harness.Must(t.Commit())
		})
	})
}

func sqlHandler(r *rig, db *tx.Database, _ string, n int) {
	seen := newCounter(n)
	r.handleBills(db, seen, listener.Bind(&handler{
		listener.Activation{Destination: in, Concurrency: harness.Concurrency},
		func(ctx context.Context, d *delivery) error {
			defer seen.add(1)
			if _, err := db.ExecContext(ctx, insertBill, d.Body); err != nil {
				return err
			}
			_, err := r.client.Send(ctx, out, d.Body)
			return err
		},
	}))
}

type batchHandler func(context.Context, []*delivery) error

func (batchHandler) Activation() listener.Activation {
	return listener.Activation{Destination: in, Concurrency: harness.Concurrency, Batch: listener.Batch{Size: 100}}
}

func (h batchHandler) OnMessages(ctx context.Context, batch []*delivery) error { return h(ctx, batch) }

// sqlBatches inserts a batch's bills in one statement, as such a handler would.
func sqlBatches(r *rig, db *tx.Database, _ string, n int) {
	seen, insert := newCounter(n), strings.Replace(insertBill, "VALUES ($1)", "SELECT unnest($1::bytea[])", 1)
	r.handleBills(db, seen, listener.BindBatch(batchHandler(func(ctx context.Context, batch []*delivery) error {
		defer seen.add(len(batch))
		bodies := make([][]byte, len(batch))
		for i, d := range batch {
			bodies[i] = d.Body
			if _, err := r.client.Send(ctx, out, d.Body); err != nil {
				return err
			}
		}
		_, err := db.ExecContext(ctx, insert, bodies)
		return err
	})))
}

// handleBills stops the clock when the last send has left the outbox for Redis.
func (r *rig) handleBills(db *tx.Database, seen *counter, endpoint listener.Endpoint) {
	manager := must(tx.Open(ctx, r.client, tx.Config{App: "bench", Database: db}))
	r.cleanups = append(r.cleanups, func() { harness.Must(manager.Close(ctx)) })
	r.sendAll(in, seen.want)
	warm(db.DB())
	r.rate("bills/s", seen.want, func() {
		r.start(r.client, listener.Config{Transactions: manager}, endpoint)
		seen.wait()
		r.awaitDepth(in, "", 0)
		r.awaitDepth(out, "", seen.want)
	})
	seen.check()
}
