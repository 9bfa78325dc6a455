package sqlite_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/message"
	"github.com/eilbote/eilbote/tx"
	"github.com/eilbote/eilbote/tx/sqlite"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// An order's row and its message commit together, or neither does.
func Example() {
	ctx, newOrders := context.Background(), message.Queue("NewOrders")
	dir, err := os.MkdirTemp("", "shop")
	check(err)
	defer os.RemoveAll(dir)

	db, err := sqlite.Open(filepath.Join(dir, "shop.db"))
	check(err)
	defer db.Close()
	client, err := broker.Open(ctx, broker.Config{URL: "embedded"})
	check(err)
	defer client.Close(ctx)
	manager, err := tx.Open(ctx, client, tx.Config{App: "shop", Database: db})
	check(err)
	defer manager.Close(ctx)

	_, err = db.ExecContext(ctx, "CREATE TABLE orders (id TEXT PRIMARY KEY)")
	check(err)
	for _, id := range []string{"o-7", "o-7", "o-8"} {
		err := manager.Run(ctx, func(ctx context.Context) error {
			if _, err := client.Send(ctx, newOrders, id); err != nil {
				return err
			}
			_, err := db.ExecContext(ctx, "INSERT INTO orders VALUES ($1)", id)
			return err
		})
		fmt.Println(id, "committed:", err == nil)
	}

	consumer, err := client.Consumer(ctx, broker.ConsumerConfig{Destination: newOrders})
	check(err)
	for range 2 {
		received, err := consumer.Receive(ctx)
		check(err)
		fmt.Println(string(received.Body), "arrived")
		check(received.Ack(ctx))
	}
	// Output:
	// o-7 committed: true
	// o-7 committed: false
	// o-8 committed: true
	// o-7 arrived
	// o-8 arrived
}
