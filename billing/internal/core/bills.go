// Package core holds billing's business rules. It imports only the standard library.
package core

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"unicode"
)

// Trying again does not help with these errors. It may with any other.
var (
	ErrInvalid       = errors.New("invalid order")
	ErrDeclined      = errors.New("payment declined")
	ErrAlreadyBilled = errors.New("the order has a bill already")
)

const maxIDLength = 64

// An Order is what billing needs to know of the shop's order.
type Order struct {
	ID           string `json:"id"`
	TotalCents   int64  `json:"totalCents"`
	PaymentToken string `json:"paymentToken"`
}

func (o Order) validate() error {
	switch {
	case o.ID == "" || len(o.ID) > maxIDLength || strings.ContainsFunc(o.ID, unicode.IsControl):
		return fmt.Errorf("%w: id must be 1 to %d bytes without control characters", ErrInvalid, maxIDLength)
	case o.TotalCents <= 0:
		return fmt.Errorf("%w: totalCents is %d and must be positive", ErrInvalid, o.TotalCents)
	case o.PaymentToken == "":
		return fmt.Errorf("%w: paymentToken is missing", ErrInvalid)
	}
	return nil
}

// A Bill records that an order has been paid.
type Bill struct {
	OrderID     string `json:"orderId"`
	AmountCents int64  `json:"amountCents"`
	PaymentID   string `json:"paymentId"`
}

// A Gateway takes payments.
type Gateway interface {
	// Charge takes the order's total and returns the payment's ID, or ErrDeclined. No rollback undoes it, so it must
	// take the money once however often it is called: the order's ID is its idempotency key.
	Charge(ctx context.Context, order Order) (string, error)
}

// A Store keeps bills.
type Store interface {
	// Add returns ErrAlreadyBilled if the order has a bill.
	Add(ctx context.Context, bill Bill) error
	Count(ctx context.Context) (int64, error)
}

// Bills turns orders into bills.
type Bills struct {
	gateway Gateway
	store   Store
}

// NewBills returns Bills that are paid through gateway and kept in store.
func NewBills(gateway Gateway, store Store) *Bills {
	return &Bills{gateway: gateway, store: store}
}

// Create charges for an order and stores its bill. The charge comes first, so that a slow gateway holds no database
// connection or lock.
func (b *Bills) Create(ctx context.Context, order Order) (Bill, error) {
	if err := order.validate(); err != nil {
		return Bill{}, err
	}
	paymentID, err := b.gateway.Charge(ctx, order)
	if err != nil {
		return Bill{}, fmt.Errorf("charge: %w", err)
	}
	bill := Bill{OrderID: order.ID, AmountCents: order.TotalCents, PaymentID: paymentID}
	if err := b.store.Add(ctx, bill); err != nil {
		return Bill{}, fmt.Errorf("store the bill: %w", err)
	}
	return bill, nil
}

// Count returns the number of bills.
func (b *Bills) Count(ctx context.Context) (int64, error) {
	return b.store.Count(ctx)
}
