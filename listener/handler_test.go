package listener_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eilbote/eilbote/internal/testenv/rig"
	"github.com/eilbote/eilbote/listener"
	"github.com/eilbote/eilbote/message"
	"github.com/eilbote/eilbote/tx"
)

type order struct{ ID int }

func record[T any](r *rig.Site, queue message.Destination) <-chan *listener.Delivery[T] {
	seen := make(chan *listener.Delivery[T], 10)
	r.Serve(rig.Bind(activation{Destination: queue}, func(_ context.Context, d *listener.Delivery[T]) error {
		seen <- d
		return nil
	}))
	return seen
}

func TestAHandlerGetsTheBodyAsItsType(t *testing.T) {
	rig.Run(t, func(t *testing.T, r *rig.Site) {
		var sent message.Header
		fill := func(name string) message.Destination {
			sent = r.Send(message.Queue(name), order{7}, message.WithProperty("n", 1))
			return sent.Destination
		}
		d := rig.Await(t, "a delivery", record[order](r, fill("value")))
		sent.DeliveryCount = 1
		require.Equal(t, &listener.Delivery[order]{Header: sent, Properties: message.Properties{"n": int64(1)}, Body: order{7}, Attempt: 1}, d)
		require.Equal(t, &order{7}, rig.Await(t, "a delivery", record[*order](r, fill("pointer"))).Body)
		require.JSONEq(t, `{"ID":7}`, string(rig.Await(t, "a delivery", record[[]byte](r, fill("bytes"))).Body))
		require.Equal(t, "application/json", rig.Await(t, "a delivery", record[*message.Message](r, fill("raw"))).Body.ContentType)
		require.Equal(t, "ignored", rig.Await(t, "a delivery", record[struct{}](r, fill("ignored"))).Destination.Name())
	})
}

func TestABodyThatDoesNotDecodeDiesAtOnceAndWhole(t *testing.T) {
	rig.Run(t, func(t *testing.T, r *rig.Site) {
		seen, junk := record[order](r, orders), []byte("{\"ID\":\xff\x00")
		sent := r.Send(orders, junk)
		dead := r.Queue(message.DMQ).Take()
		require.Equal(t, []any{sent.ID, junk, "MALFORMED"}, []any{dead.ID, dead.Body, dead.Properties[message.DeadReason]})
		require.Empty(t, seen)
	})
}

func TestInterceptorsNestInOrderInsideTheTransaction(t *testing.T) {
	rig.Run(t, func(t *testing.T, r *rig.Site) {
		around := func(name string) listener.Interceptor {
			return func(ctx context.Context, call listener.Call, next func(context.Context) error) error {
				return errors.Join(bill(ctx, r, name+" before "+call.Listener), next(ctx), bill(ctx, r, name+" after"))
			}
		}
		shout := func(ctx context.Context, call listener.Call, next func(context.Context) error) error {
			call.Messages[0].Body = append(call.Messages[0].Body, '!')
			return next(ctx)
		}
		container := r.Container(listener.Config{Interceptors: []listener.Interceptor{around("outer"), around("inner"), shout}},
			rig.Bind(activation{Name: "L", Destination: orders, Redelivery: rig.Quickly(2)}, func(ctx context.Context, d *rig.Delivery) error {
				if d.Attempt == 1 {
					return errDeclined
				}
				return bill(ctx, r, d.Body)
			}))
		r.Send(orders, "x")
		require.NoError(t, container.Start(r.Context()))
		r.AwaitEmpty(orders, "")
		require.Equal(t, []string{"outer before L", "inner before L", "x!", "inner after", "outer after"}, r.BrowseTexts(bills, ""))
	})
}

// An interceptor with a timeout of its own returns before next has reached the handler.
func TestALateNextStillHandlesItsOwnMessage(t *testing.T) {
	rig.Run(t, func(t *testing.T, r *rig.Site) {
		seen, late := make(chan *rig.Delivery, 2), make(chan func() error, 1)
		giveUp := func(ctx context.Context, call listener.Call, next func(context.Context) error) error {
			if string(call.Messages[0].Body) == "first" {
				late <- func() error { return next(ctx) }
				return listener.Reject(errDeclined)
			}
			return errors.Join((<-late)(), next(ctx))
		}
		container := r.Container(listener.Config{Interceptors: []listener.Interceptor{giveUp}},
			rig.Bind(activation{Destination: orders, Concurrency: 1}, func(_ context.Context, d *rig.Delivery) error {
				seen <- d
				return nil
			}))
		r.Send(orders, "first")
		r.Send(orders, "second")
		require.NoError(t, container.Start(r.Context()))
		require.Equal(t, []string{"first", "second"}, bodies(t, seen, 2))
	})
}

func TestTheTransactionModeDecidesWhichSendsSurviveAFailure(t *testing.T) {
	for mode, want := range map[listener.Transaction][]string{
		listener.Required:     {"without"},
		listener.BrokerOnly:   {"without"},
		listener.NotSupported: {"plain", "nested", "without"},
	} {
		t.Run(fmt.Sprint("mode", mode), func(t *testing.T) {
			rig.Run(t, func(t *testing.T, r *rig.Site) {
				transactions := r.Transactions()
				container := r.Container(listener.Config{Transactions: transactions},
					rig.Bind(activation{Destination: orders, Transaction: mode}, func(ctx context.Context, _ *rig.Delivery) error {
						return listener.Reject(errors.Join(
							bill(ctx, r, "plain"),
							transactions.Run(ctx, func(ctx context.Context) error { return bill(ctx, r, "nested") }),
							bill(tx.Without(ctx), r, "without"),
						))
					}))
				require.NoError(t, container.Start(r.Context()))
				r.Send(orders, "x")
				require.Equal(t, "REJECTED after 1: rejected", death(r))
				require.Equal(t, want, r.BrowseTexts(bills, ""))
			})
		})
	}
}

func TestAHandlersReceiveSharesItsTransaction(t *testing.T) {
	rig.Run(t, func(t *testing.T, r *rig.Site) {
		r.Send(orders, "x")
		r.Send(bills, "y")
		c, counts := r.Queue(bills), make(chan int, 2)
		r.Handle(activation{Destination: orders, Redelivery: rig.Quickly(2)}, func(ctx context.Context, d *rig.Delivery) error {
			m, err := c.Receive(ctx)
			if err != nil {
				return err
			}
			counts <- m.DeliveryCount
			if d.Attempt == 1 {
				return errDeclined
			}
			return nil
		})
		require.Equal(t, []int{1, 2}, []int{rig.Await(t, "a count", counts), rig.Await(t, "a count", counts)})
		r.AwaitEmpty(orders, "")
		require.Zero(t, r.Depth(bills, ""))
	})
}
