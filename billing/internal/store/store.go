// Package store keeps bills in SQL that both SQLite and PostgreSQL accept.
package store

import (
	"context"
	"database/sql"
	"errors"

	"github.com/eilbote/eilbote/billing/internal/core"
	"github.com/eilbote/eilbote/tx"
)

// A Store implements core.Store. Each statement joins the transaction of its context.
type Store struct {
	db *tx.Database
}

// New returns a Store on db. Call Migrate before anything else.
func New(db *tx.Database) *Store {
	return &Store{db: db}
}

// Add stores a bill, or returns core.ErrAlreadyBilled.
func (s *Store) Add(ctx context.Context, bill core.Bill) error {
	err := s.db.QueryRowContext(ctx, `
		INSERT INTO bills (order_id, amount_cents, payment_id) VALUES ($1, $2, $3)
		ON CONFLICT (order_id) DO NOTHING
		RETURNING order_id`,
		bill.OrderID, bill.AmountCents, bill.PaymentID,
	).Scan(new(string))
	if errors.Is(err, sql.ErrNoRows) {
		return core.ErrAlreadyBilled
	}
	return err
}

// Count returns the number of bills.
func (s *Store) Count(ctx context.Context) (count int64, err error) {
	err = s.db.QueryRowContext(ctx, `SELECT count(*) FROM bills`).Scan(&count)
	return count, err
}
