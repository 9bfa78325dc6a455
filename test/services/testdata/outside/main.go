// Command outside is a whole service, as a user writes it in a module of their own.
package main

import (
	"context"

	"go.uber.org/fx"

	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/framework"
	"github.com/eilbote/eilbote/listener"
	"github.com/eilbote/eilbote/message"
	"github.com/eilbote/eilbote/tx"
	"github.com/eilbote/eilbote/tx/sqlite"
)

var NewOrders, OrderEvents = message.Topic("NewOrders"), message.Topic("OrderEvents")

type CreateBill struct {
	bills  *Bills // business core: imports nothing of ours
	client *broker.Client
}

func NewCreateBill(b *Bills, c *broker.Client) *CreateBill { return &CreateBill{b, c} }

func (*CreateBill) Activation() listener.Activation {
	return listener.Activation{Destination: NewOrders, Subscription: "createBill"}
}

// The bill, the event and the acknowledgement commit together or not at all.
func (h *CreateBill) OnMessage(ctx context.Context, d *listener.Delivery[Order]) error {
	bill, err := h.bills.Create(ctx, d.Body)
	if err != nil {
		return err
	}
	_, err = h.client.Send(ctx, OrderEvents, bill, message.WithProperty("event", "BILL_AVAILABLE"))
	return err
}

func main() {
	framework.Run("billing",
		fx.Provide(NewBills, func() (*tx.Database, error) { return sqlite.Open("billing.db") }),
		framework.Handler[*CreateBill](NewCreateBill),
	)
}
