package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/listener"
	"github.com/eilbote/eilbote/message"
	"github.com/eilbote/eilbote/test/internal/chaos/check"
	"github.com/eilbote/eilbote/test/internal/chaos/protocol"
	"github.com/eilbote/eilbote/tx"
)

type delivery = listener.Delivery[protocol.Order]

var (
	orders   = message.Queue(protocol.Orders)
	routed   = message.Topic(protocol.Routed)
	booked   = message.Queue(protocol.Booked)
	receipts = message.Queue(protocol.Receipts)

	errPlanned = errors.New("a planned failure")

	// Only a rejection may end in the dead queue, however many crashes a message sees.
	redelivery = listener.Redelivery{MaxAttempts: listener.Unlimited, Delay: 30 * time.Millisecond, MaxDelay: 300 * time.Millisecond}
	batches    = listener.Batch{Size: 50, Wait: 10 * time.Millisecond}
)

func (w *worker) endpoints(db *tx.Database) []listener.Endpoint {
	switch w.Service {
	case protocol.Ledger:
		return []listener.Endpoint{
			listener.BindBatch(&recorder{w, db, routed, booked}), listener.Bind(clerk{db, receipts, protocol.ReceiptStage}),
			listener.Bind(watchman{w, db}), listener.Bind(ticker{db}),
		}
	case protocol.Archive:
		return []listener.Endpoint{listener.BindBatch(&recorder{w, db, booked, receipts}), listener.Bind(clerk{db, message.DMQ, protocol.DeadStage})}
	default:
		return []listener.Endpoint{listener.Bind(router{w}), listener.Bind(cashier{w})}
	}
}

func (w *worker) send(ctx context.Context, to message.Destination, o protocol.Order) error {
	options := []message.Option{message.WithPriority(o.Priority)}
	if o.Group != "" {
		options = append(options, message.WithGroup(o.Group))
	}
	if o.Delay > 0 {
		options = append(options, message.WithDelay(o.Delay))
	}
	_, err := w.client.Send(ctx, to, o, options...)
	return err
}

// submit is the source's whole job. It never repeats a send.
func (w *worker) submit(o protocol.Order) {
	w.pass(o)
	ctx := context.Background()
	if o.Patience > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, o.Patience)
		defer cancel()
	}
	verdict := check.Accepted
	if err := w.send(ctx, orders, o); errors.Is(err, broker.ErrUnknown) {
		verdict = check.Unknown
	} else if err != nil {
		verdict = check.Refused
	}
	w.tell(protocol.Event{Verdict: verdict, Number: o.Number})
}

// conclude ends a handler that has done all its work, so that a failure has something to roll back.
func (w *worker) conclude(batch ...*delivery) error {
	for _, d := range batch {
		if d.Body.FailsAt == w.Service && d.Attempt == 1 {
			return errPlanned
		}
		if d.Body.Rejected && w.Service == protocol.Ledger {
			return listener.Reject(errPlanned)
		}
	}
	w.pass(batch[0].Body)
	return nil
}

type router struct{ *worker }

func (router) Activation() listener.Activation {
	return listener.Activation{Destination: orders, Concurrency: 32, Redelivery: redelivery}
}

func (r router) OnMessage(ctx context.Context, d *delivery) error {
	if err := r.send(ctx, routed, d.Body); err != nil {
		return err
	}
	if err := r.setTimers(ctx, d.Body); err != nil {
		return err
	}
	return r.conclude(d)
}

// A recorder writes a row for each order, and sends it on.
// The table has no unique key, so a second commit leaves a second row.
type recorder struct {
	*worker
	db       *tx.Database
	from, to message.Destination
}

func (r *recorder) Activation() listener.Activation {
	return listener.Activation{Destination: r.from, Subscription: string(r.Service), Concurrency: 4, Batch: batches, Redelivery: redelivery}
}

func (r *recorder) OnMessages(ctx context.Context, batch []*delivery) error {
	if err := insert(ctx, r.db, string(r.Service), batch...); err != nil {
		return err
	}
	for _, d := range batch {
		if err := r.setTimers(ctx, d.Body); err != nil {
			return err
		}
		if r.Service == protocol.Ledger && d.Body.Saga != "" {
			if err := r.send(ctx, sales, d.Body); err != nil {
				return err
			}
		}
		if r.to == receipts && !d.Body.Receipt {
			continue
		}
		if err := r.send(ctx, r.to, d.Body); err != nil {
			return err
		}
	}
	return r.conclude(batch...)
}

// A clerk writes a row for one order at a time.
type clerk struct {
	db    *tx.Database
	from  message.Destination
	stage string
}

func (c clerk) Activation() listener.Activation {
	return listener.Activation{Destination: c.from, Redelivery: redelivery}
}

func (c clerk) OnMessage(ctx context.Context, d *delivery) error {
	return insert(ctx, c.db, c.stage, d)
}

func insert(ctx context.Context, db *tx.Database, stage string, batch ...*delivery) error {
	rows, args := make([]string, len(batch)), []any{stage}
	for i, d := range batch {
		rows[i], args = fmt.Sprintf("($1, $%d)", i+2), append(args, d.Body.Number)
	}
	_, err := db.ExecContext(ctx, "INSERT INTO effects (stage, number) VALUES "+strings.Join(rows, ", "), args...)
	return err
}
