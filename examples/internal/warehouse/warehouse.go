// Package warehouse plays the warehouse: it packs each order that is paid, and reports the parcel to shipping.
package warehouse

import (
	"context"
	"time"

	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/framework"
	"github.com/eilbote/eilbote/listener"
	"github.com/eilbote/eilbote/message"
)

// packingTime is long enough for a person to see an order between billed and shipped.
const packingTime = 700 * time.Millisecond

var orderEvents, readyToShip = message.Topic("OrderEvents"), message.Queue("ReadyToShip")

// Module is the warehouse. It has no database, so its transactions span the broker only.
var Module = framework.Handler[*packOrder](func(client *broker.Client) *packOrder { return &packOrder{client} })

type packOrder struct {
	client *broker.Client
}

type parcel struct {
	OrderID string `json:"orderId"`
}

func (*packOrder) Activation() listener.Activation {
	return listener.Activation{
		Name:         "PackOrder",
		Destination:  orderEvents,
		Subscription: "packOrder",
		Selector:     "event = 'BILL_AVAILABLE'",
	}
}

func (h *packOrder) OnMessage(ctx context.Context, d *listener.Delivery[struct{}]) error {
	id, err := d.Properties.Text("orderId")
	if err != nil {
		return listener.Reject(err)
	}
	_, err = h.client.Send(ctx, readyToShip, parcel{OrderID: id},
		message.WithProperty("orderId", id), message.WithDelay(packingTime), message.WithPriority(d.Priority))
	return err
}
