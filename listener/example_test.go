package listener_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/listener"
	"github.com/eilbote/eilbote/message"
)

var Invoices, Receipts, Clicks = message.Queue("Invoices"), message.Queue("Receipts"), message.Queue("Clicks")

type Invoice struct {
	ID    string
	Cents int
}

type Collect struct{ client *broker.Client }

func (*Collect) Activation() listener.Activation {
	return listener.Activation{Destination: Invoices, Timeout: time.Minute}
}

// The receipt and the acknowledgement commit together or not at all.
func (h *Collect) OnMessage(ctx context.Context, d *listener.Delivery[Invoice]) error {
	if d.Body.Cents <= 0 {
		return listener.Reject(errors.New("nothing to pay"))
	}
	_, err := h.client.Send(ctx, Receipts, "receipt for "+d.Body.ID)
	return err
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// take waits for a message of a queue.
func take(ctx context.Context, client *broker.Client, queue message.Destination) *message.Message {
	consumer, err := client.Consumer(ctx, broker.ConsumerConfig{Destination: queue})
	check(err)
	defer consumer.Close(ctx)
	received, err := consumer.Receive(ctx)
	check(err)
	check(received.Ack(ctx))
	return received.Message
}

// A container drives a handler, here without package framework.
func Example() {
	ctx := context.Background()
	client, err := broker.Open(ctx, broker.Config{URL: "embedded"})
	check(err)
	defer client.Close(ctx)

	container, err := listener.New(client, listener.Config{App: "billing"}, listener.Bind(&Collect{client}))
	check(err)
	check(container.Start(ctx))

	for _, invoice := range []Invoice{{ID: "i-1", Cents: 420}, {ID: "i-2"}} {
		_, err := client.Send(ctx, Invoices, invoice)
		check(err)
	}
	fmt.Println(string(take(ctx, client, Receipts).Body))
	fmt.Println(take(ctx, client, message.DMQ).Properties[message.DeadError])
	check(container.Stop(ctx))
	// Output:
	// receipt for i-1
	// nothing to pay
}

func ExampleInterceptor() {
	ctx := context.Background()
	client, err := broker.Open(ctx, broker.Config{URL: "embedded"})
	check(err)
	defer client.Close(ctx)

	requireTenant := func(ctx context.Context, call listener.Call, next func(context.Context) error) error {
		for _, m := range call.Messages {
			if _, err := m.Properties.Text("tenant"); err != nil {
				return listener.Reject(errors.New(call.Listener + " needs a tenant"))
			}
		}
		return next(ctx)
	}
	config := listener.Config{Interceptors: []listener.Interceptor{requireTenant}}
	container, err := listener.New(client, config, listener.Bind(&Collect{client}))
	check(err)
	check(container.Start(ctx))

	_, err = client.Send(ctx, Invoices, Invoice{ID: "i-3", Cents: 420}, message.WithProperty("tenant", "acme"))
	check(err)
	_, err = client.Send(ctx, Invoices, Invoice{ID: "i-4", Cents: 420})
	check(err)
	fmt.Println(string(take(ctx, client, Receipts).Body))
	fmt.Println(take(ctx, client, message.DMQ).Properties[message.DeadError])
	check(container.Stop(ctx))
	// Output:
	// receipt for i-3
	// Collect needs a tenant
}

type CountClicks struct{ client *broker.Client }

func (*CountClicks) Activation() listener.Activation {
	return listener.Activation{Destination: Clicks, Batch: listener.Batch{Size: 3, Wait: time.Minute}}
}

func (h *CountClicks) OnMessages(ctx context.Context, batch []*listener.Delivery[struct{}]) error {
	_, err := h.client.Send(ctx, message.Queue("Totals"), fmt.Sprint(len(batch), " clicks"))
	return err
}

// One transaction handles several messages.
func ExampleBindBatch() {
	ctx := context.Background()
	client, err := broker.Open(ctx, broker.Config{URL: "embedded"})
	check(err)
	defer client.Close(ctx)

	container, err := listener.New(client, listener.Config{}, listener.BindBatch(&CountClicks{client}))
	check(err)
	check(container.Start(ctx))

	for range 3 {
		_, err := client.Send(ctx, Clicks, nil)
		check(err)
	}
	fmt.Println(string(take(ctx, client, message.Queue("Totals")).Body))
	check(container.Stop(ctx))
	// Output: 3 clicks
}
