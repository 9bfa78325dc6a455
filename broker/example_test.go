package broker_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/message"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// Send a message to a queue, receive it and acknowledge it.
func Example() {
	type Order struct{ ID string }
	ctx, orders := context.Background(), message.Queue("NewOrders")

	client, err := broker.Open(ctx, broker.Config{URL: "embedded"})
	check(err)
	defer client.Close(ctx)

	_, err = client.Send(ctx, orders, Order{ID: "o-7"}, message.WithProperty("express", true))
	check(err)

	consumer, err := client.Consumer(ctx, broker.ConsumerConfig{Destination: orders})
	check(err)
	received, err := consumer.Receive(ctx)
	check(err)
	var order Order
	check(received.Decode(&order))
	check(received.Ack(ctx))

	fmt.Println(order.ID, received.Properties)
	// Output: o-7 map[express:true]
}

// Urgent messages go first, a delayed one waits, and an expired one never comes.
func ExampleClient_Send_priorityDelayAndTTL() {
	ctx, mail := context.Background(), message.Queue("Mail")
	client, err := broker.Open(ctx, broker.Config{URL: "embedded"})
	check(err)
	defer client.Close(ctx)

	send := func(text string, options ...message.Option) {
		_, err := client.Send(ctx, mail, text, options...)
		check(err)
	}
	send("flash sale", message.WithTTL(time.Millisecond), message.WithDelay(10*time.Millisecond)) // expires before it is due
	send("newsletter")
	send("password reset", message.WithPriority(9))
	send("reminder", message.WithDelay(100*time.Millisecond))

	consumer, err := client.Consumer(ctx, broker.ConsumerConfig{Destination: mail})
	check(err)
	for range 3 {
		received, err := consumer.Receive(ctx)
		check(err)
		fmt.Println(string(received.Body))
		check(received.Ack(ctx))
	}
	// Output:
	// password reset
	// newsletter
	// reminder
}

// A repeat of a dedupe key is dropped, so a send is safe to try again.
func ExampleClient_Send_dedupe() {
	ctx, payments := context.Background(), message.Queue("Payments")
	client, err := broker.Open(ctx, broker.Config{URL: "embedded"})
	check(err)
	defer client.Close(ctx)

	for range 3 {
		_, err := client.Send(ctx, payments, "pay o-7", message.WithDedupeKey("o-7", time.Hour))
		check(err)
	}

	depth, err := client.Admin().Depth(ctx, payments, "")
	check(err)
	dropped, err := client.Admin().Dropped(ctx, payments, "")
	check(err)
	fmt.Println(depth.Ready, "ready,", dropped.Duplicate, "dropped")
	// Output: 1 ready, 2 dropped
}

func ExampleClient_SendAll() {
	ctx := context.Background()
	client, err := broker.Open(ctx, broker.Config{URL: "embedded"})
	check(err)
	defer client.Close(ctx)

	sent, err := client.SendAll(ctx, message.Queue("Rows"), func(yield func(*message.Message) bool) {
		for row := range 100 {
			m, err := message.New(message.Map{"row": row})
			check(err)
			if !yield(m) {
				return
			}
		}
	})
	fmt.Println(sent, err)
	// Output: 100 <nil>
}

// Each subscription gets its own copy. A durable one collects while it has no consumer.
func ExampleClient_Consumer_subscriptions() {
	ctx, prices := context.Background(), message.Topic("Prices")
	client, err := broker.Open(ctx, broker.Config{URL: "embedded"})
	check(err)
	defer client.Close(ctx)

	subscriptions := []broker.ConsumerConfig{
		{Destination: prices, Subscription: "archive", Mode: broker.Durable},
		{Destination: prices, Subscription: "ticker", Mode: broker.Transient},
	}
	for _, config := range subscriptions {
		consumer, err := client.Consumer(ctx, config)
		check(err)
		check(consumer.Close(ctx))
	}
	_, err = client.Send(ctx, prices, "tea: 4.20")
	check(err)

	for _, config := range subscriptions {
		consumer, err := client.Consumer(ctx, config)
		check(err)
		received, err := consumer.ReceiveNoWait(ctx)
		if errors.Is(err, broker.ErrNoMessage) {
			fmt.Println(config.Subscription, "missed it")
			continue
		}
		check(err)
		fmt.Println(config.Subscription, "has", string(received.Body))
		check(received.Ack(ctx))
	}
	// Output:
	// archive has tea: 4.20
	// ticker missed it
}

// On a queue, what a selector does not pick stays for other consumers.
func ExampleClient_Consumer_selector() {
	ctx, parcels := context.Background(), message.Queue("Parcels")
	client, err := broker.Open(ctx, broker.Config{URL: "embedded"})
	check(err)
	defer client.Close(ctx)

	_, err = client.Send(ctx, parcels, "book", message.WithProperty("kg", 0.4))
	check(err)
	_, err = client.Send(ctx, parcels, "piano", message.WithProperty("kg", 240))
	check(err)

	for _, selector := range []string{"kg > 30", ""} {
		consumer, err := client.Consumer(ctx, broker.ConsumerConfig{Destination: parcels, Selector: selector})
		check(err)
		received, err := consumer.Receive(ctx)
		check(err)
		fmt.Println(string(received.Body))
		check(received.Ack(ctx))
	}
	// Output:
	// piano
	// book
}

func ExampleClient_Browse() {
	ctx, returns := context.Background(), message.Queue("Returns")
	client, err := broker.Open(ctx, broker.Config{URL: "embedded"})
	check(err)
	defer client.Close(ctx)

	damaged := client.Producer(returns, message.WithType("Damaged"))
	_, err = damaged.Send(ctx, "vase")
	check(err)
	_, err = client.Send(ctx, returns, "shoes")
	check(err)

	for m, err := range client.Browse(ctx, returns, "JMSType = 'Damaged'") {
		check(err)
		fmt.Println(string(m.Body))
	}

	depth, err := client.Admin().Depth(ctx, returns, "")
	check(err)
	fmt.Println(depth.Ready, "still ready")
	// Output:
	// vase
	// 2 still ready
}

// A message that has used its attempts waits in the dead queue until it is replayed.
func ExampleAdmin_Replay() {
	ctx, charges := context.Background(), message.Queue("Charges")
	client, err := broker.Open(ctx, broker.Config{URL: "embedded"})
	check(err)
	defer client.Close(ctx)

	_, err = client.Send(ctx, charges, "charge o-7")
	check(err)
	consumer, err := client.Consumer(ctx, broker.ConsumerConfig{Destination: charges, MaxAttempts: 1})
	check(err)
	received, err := consumer.Receive(ctx)
	check(err)
	check(received.Nack(ctx, errors.New("the bank is down")))

	const fromCharges = "deadDestination = 'queue:Charges'"
	for m, err := range client.Browse(ctx, message.DMQ, fromCharges) {
		check(err)
		fmt.Println(m.Properties[message.DeadReason], "-", m.Properties[message.DeadError])
	}
	replayed, err := client.Admin().Replay(ctx, message.DMQ, fromCharges)
	check(err)

	again, err := consumer.Receive(ctx)
	check(err)
	check(again.Ack(ctx))
	fmt.Println(replayed, "replayed, with its own ID:", again.ID == received.ID)
	// Output:
	// UNDELIVERABLE - the bank is down
	// 1 replayed, with its own ID: true
}

// Configuration binds a name in code to a physical destination, and bounds it.
func ExampleDestinationConfig() {
	ctx, uploads := context.Background(), message.Queue("Uploads")
	client, err := broker.Open(ctx, broker.Config{
		URL: "embedded",
		Destinations: map[string]broker.DestinationConfig{
			"Uploads": {Name: "eu.uploads", MaxMessages: 2},
		},
	})
	check(err)
	defer client.Close(ctx)

	for _, file := range []string{"a.png", "b.png", "c.png"} {
		header, err := client.Send(ctx, uploads, file)
		if errors.Is(err, broker.ErrFull) {
			fmt.Println(file, "is refused")
			continue
		}
		check(err)
		fmt.Println(file, "went to", header.Destination)
	}
	// Output:
	// a.png went to queue:eu.uploads
	// b.png went to queue:eu.uploads
	// c.png is refused
}
