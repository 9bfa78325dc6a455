package main

import (
	"context"

	"github.com/eilbote/eilbote/tx"
)

type Order struct{ ID string }

type Bill struct {
	Number  int64
	OrderID string
}

type Bills struct{ db *tx.Database }

func NewBills(db *tx.Database) (*Bills, error) {
	_, err := db.DB().Exec(`CREATE TABLE IF NOT EXISTS bills (number INTEGER PRIMARY KEY, order_id TEXT NOT NULL)`)
	return &Bills{db}, err
}

func (b *Bills) Create(ctx context.Context, order Order) (Bill, error) {
	bill := Bill{OrderID: order.ID}
	err := b.db.QueryRowContext(ctx, `INSERT INTO bills (order_id) VALUES ($1) RETURNING number`, order.ID).Scan(&bill.Number)
	return bill, err
}
