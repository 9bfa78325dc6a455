// Package pgxqueries is written by hand, in the shape that sqlc generates for pgx/v5.
package pgxqueries

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// DBTX is what the queries run on.
type DBTX interface {
	Exec(context.Context, string, ...any) (pgconn.CommandTag, error)
	Query(context.Context, string, ...any) (pgx.Rows, error)
	QueryRow(context.Context, string, ...any) pgx.Row
	CopyFrom(ctx context.Context, tableName pgx.Identifier, columnNames []string, rowSrc pgx.CopyFromSource) (int64, error)
	SendBatch(context.Context, *pgx.Batch) pgx.BatchResults
}

// Queries has a method for each query.
type Queries struct{ db DBTX }

// New returns the queries on db.
func New(db DBTX) *Queries { return &Queries{db: db} }

// CreateBill is an :exec query.
func (q *Queries) CreateBill(ctx context.Context, orderID string) error {
	_, err := q.db.Exec(ctx, "INSERT INTO bills (order_id) VALUES ($1)", orderID)
	return err
}

// CountBills is a :one query.
func (q *Queries) CountBills(ctx context.Context) (int64, error) {
	row := q.db.QueryRow(ctx, "SELECT count(*) FROM bills")
	var count int64
	err := row.Scan(&count)
	return count, err
}

// ListBills is a :many query.
func (q *Queries) ListBills(ctx context.Context) ([]string, error) {
	rows, err := q.db.Query(ctx, "SELECT order_id FROM bills ORDER BY order_id")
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
