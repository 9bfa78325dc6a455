package postgres_test

import (
	"context"
	"log"
	"os"

	"github.com/jackc/pgx/v5"

	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/message"
	"github.com/eilbote/eilbote/tx"
	"github.com/eilbote/eilbote/tx/postgres"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// pgx's own API, in a transaction that the manager or a listener runs.
func ExampleNewPgx() {
	ctx := context.Background()
	db, err := postgres.Open(os.Getenv("DATABASE_URL"))
	check(err)
	defer db.Close()
	client, err := broker.Open(ctx, broker.Config{URL: os.Getenv("EILBOTE_URL")})
	check(err)
	defer client.Close(ctx)
	manager, err := tx.Open(ctx, client, tx.Config{App: "billing", Database: db})
	check(err)
	defer manager.Close(ctx)

	native := postgres.NewPgx(db)
	check(manager.Run(ctx, func(ctx context.Context) error {
		rows, _ := native.Query(ctx, "UPDATE bills SET reminded = true WHERE due < now() AND NOT reminded RETURNING order_id")
		overdue, err := pgx.CollectRows(rows, pgx.RowTo[string])
		if err != nil {
			return err
		}
		_, err = client.Send(ctx, message.Queue("Reminders"), overdue)
		return err
	}))
}

// A send in a pgx transaction of your own.
func ExamplePgxTx() {
	ctx := context.Background()
	db, err := postgres.Open(os.Getenv("DATABASE_URL"))
	check(err)
	defer db.Close()
	client, err := broker.Open(ctx, broker.Config{URL: os.Getenv("EILBOTE_URL")})
	check(err)
	defer client.Close(ctx)
	manager, err := tx.Open(ctx, client, tx.Config{App: "shop", Database: db})
	check(err)
	defer manager.Close(ctx)

	conn, err := pgx.Connect(ctx, os.Getenv("DATABASE_URL"))
	check(err)
	defer conn.Close(ctx)
	check(pgx.BeginFunc(ctx, conn, func(own pgx.Tx) error {
		if _, err := own.Exec(ctx, "INSERT INTO orders (id) VALUES ($1)", "o-7"); err != nil {
			return err
		}
		_, err := client.Send(manager.Join(ctx, postgres.PgxTx(own)), message.Topic("NewOrders"), "o-7")
		return err
	}))
}
