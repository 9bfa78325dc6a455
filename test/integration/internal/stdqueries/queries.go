// Package stdqueries is written by hand, in the shape that sqlc generates for database/sql.
package stdqueries

import (
	"context"
	"database/sql"
)

// DBTX is what the queries run on.
type DBTX interface {
	ExecContext(context.Context, string, ...any) (sql.Result, error)
	PrepareContext(context.Context, string) (*sql.Stmt, error)
	QueryContext(context.Context, string, ...any) (*sql.Rows, error)
	QueryRowContext(context.Context, string, ...any) *sql.Row
}

// Queries has a method for each query.
type Queries struct{ db DBTX }

// New returns the queries on db.
func New(db DBTX) *Queries { return &Queries{db: db} }

// WithTx returns the queries in a transaction.
func (q *Queries) WithTx(tx *sql.Tx) *Queries { return &Queries{db: tx} }

// CreateBill is an :exec query.
func (q *Queries) CreateBill(ctx context.Context, orderID string) error {
	_, err := q.db.ExecContext(ctx, "INSERT INTO bills (order_id) VALUES ($1)", orderID)
	return err
}

// CountBills is a :one query.
func (q *Queries) CountBills(ctx context.Context) (int64, error) {
	row := q.db.QueryRowContext(ctx, "SELECT count(*) FROM bills")
	var count int64
	err := row.Scan(&count)
	return count, err
}

// ListBills is a :many query.
func (q *Queries) ListBills(ctx context.Context) ([]string, error) {
	rows, err := q.db.QueryContext(ctx, "SELECT order_id FROM bills ORDER BY order_id")
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var items []string
	for rows.Next() {
		var orderID string
		if err := rows.Scan(&orderID); err != nil {
			return nil, err
		}
		items = append(items, orderID)
	}
	if err := rows.Err(); err != nil {
		return nil, err
	}
	return items, nil
}
