package tx_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/message"
	"github.com/eilbote/eilbote/tx"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// A receive and a send commit together. After a rollback the one is back in its
// queue and the other never happened. Package sqlite has an example with SQL.
func ExampleManager_Run() {
	ctx, picked, packed := context.Background(), message.Queue("Picked"), message.Queue("Packed")
	client, err := broker.Open(ctx, broker.Config{URL: "embedded"})
	check(err)
	defer client.Close(ctx)
	manager, err := tx.Open(ctx, client, tx.Config{})
	check(err)
	defer manager.Close(ctx)

	_, err = client.Send(ctx, picked, "o-7")
	check(err)
	consumer, err := client.Consumer(ctx, broker.ConsumerConfig{Destination: picked})
	check(err)

	for _, outcome := range []error{errors.New("out of boxes"), nil} {
		failure := manager.Run(ctx, func(ctx context.Context) error {
			received, err := consumer.Receive(ctx)
			if err != nil {
				return err
			}
			if _, err := client.Send(ctx, packed, received); err != nil {
				return err
			}
			return outcome
		})

		from, err := client.Admin().Depth(ctx, picked, "")
		check(err)
		to, err := client.Admin().Depth(ctx, packed, "")
		check(err)
		fmt.Printf("%v: %d picked, %d packed\n", failure, from.Ready, to.Ready)
	}
	// Output:
	// out of boxes: 1 picked, 0 packed
	// <nil>: 0 picked, 1 packed
}

// A send outside the transaction outlives its rollback.
func ExampleWithout() {
	ctx, audit := context.Background(), message.Queue("Audit")
	client, err := broker.Open(ctx, broker.Config{URL: "embedded"})
	check(err)
	defer client.Close(ctx)
	manager, err := tx.Open(ctx, client, tx.Config{})
	check(err)
	defer manager.Close(ctx)

	failure := manager.Run(ctx, func(ctx context.Context) error {
		_, err := client.Send(tx.Without(ctx), audit, "tried to charge o-7")
		return errors.Join(err, errors.New("card declined"))
	})

	depth, err := client.Admin().Depth(ctx, audit, "")
	check(err)
	fmt.Printf("%v: %d audited\n", failure, depth.Ready)
	// Output: card declined: 1 audited
}
