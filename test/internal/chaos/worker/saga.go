package main

import (
	"context"
	"errors"
	"time"

	"github.com/eilbote/eilbote/listener"
	"github.com/eilbote/eilbote/message"
	"github.com/eilbote/eilbote/saga"
	"github.com/eilbote/eilbote/test/internal/chaos/protocol"
	"github.com/eilbote/eilbote/tx"
)

var (
	sales   = message.Queue(protocol.Sales)
	charges = message.Queue(protocol.Charges)
)

type (
	saleState struct {
		Order protocol.Order
		Steps int
	}
	instance = saga.Instance[saleState]
)

// A sale is Ledger's saga. It asks Router for a charge, and sets a deadline. Each step writes a row.
type sale struct {
	*worker
	db *tx.Database
}

func (sale) Config() saga.Config {
	return saga.Config{Name: protocol.SagaName, Concurrency: 4, Redelivery: redelivery}
}

func (s sale) Steps() []saga.Step[saleState] {
	return []saga.Step[saleState]{
		saga.Start(saga.From{Destination: sales}, func(d *delivery) string { return d.Body.SagaKey() }, s.start),
		saga.OnReply("charge", s.charged),
		saga.OnFailure("charge", func(ctx context.Context, i *instance, _ saga.Failure) error {
			return s.giveUp(ctx, i, protocol.DeclinedStep)
		}),
		saga.OnTimer("deadline", func(ctx context.Context, i *instance) error { return s.giveUp(ctx, i, protocol.DeadlineStep) }),
		saga.OnReply("refund", func(ctx context.Context, i *instance, _ *delivery) error {
			return s.note(ctx, i, protocol.RefundedStep)
		}),
	}
}

func (s sale) start(ctx context.Context, i *instance, d *delivery) error {
	i.State.Order = d.Body
	deadline, delay := 24*time.Hour, time.Duration(0)
	switch d.Body.Saga {
	case protocol.Ignored:
		deadline = soon
	case protocol.Close:
		deadline, delay = soon, time.Duration(d.Body.Number%8)*soon/4
	case protocol.Paid, protocol.Declined:
	}
	i.SetTimer("deadline", deadline)
	_, err := i.Ask(ctx, "charge", charges, d.Body, message.WithDelay(delay))
	if err := errors.Join(err, insert(ctx, s.db, protocol.SagaStage, d), s.note(ctx, i, protocol.StartStep)); err != nil {
		return err
	}
	return s.conclude(d)
}

func (s sale) charged(ctx context.Context, i *instance, d *delivery) (err error) {
	if i.Outcome() != "" {
		_, err = i.Ask(ctx, "refund", charges, d.Body)
	}
	i.End(protocol.ChargedStep)
	if err := errors.Join(err, s.note(ctx, i, protocol.ChargedStep)); err != nil {
		return err
	}
	return s.conclude(d)
}

func (s sale) giveUp(ctx context.Context, i *instance, step string) error {
	i.End(step)
	return s.note(ctx, i, step)
}

func (s sale) note(ctx context.Context, i *instance, step string) error {
	_, err := s.db.ExecContext(ctx, "INSERT INTO steps (number, name, earlier) VALUES ($1, $2, $3)", i.State.Order.Number, step, i.State.Steps)
	i.State.Steps++
	return err
}

// A cashier answers the saga's commands.
type cashier struct{ *worker }

func (cashier) Activation() listener.Activation {
	return listener.Activation{Destination: charges, Redelivery: redelivery}
}

func (c cashier) OnMessage(ctx context.Context, d *delivery) error {
	switch d.Body.Saga {
	case protocol.Declined:
		return listener.Reject(errPlanned)
	case protocol.Ignored:
		return nil
	default:
		return c.client.Reply(ctx, d.Header, d.Body)
	}
}
