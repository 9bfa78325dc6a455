package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/eilbote/eilbote/examples/internal/system"
)

// A row is what one service has stored about an order, as far as it stores each field.
type row struct {
	Cents      int64
	Done       bool // billed, or in shipping, packed
	TrackingID string
	Label      string
}

// check compares the three databases with the orders placed. It returns a summary, or every mismatch.
func check(ctx context.Context, dir string, placed []placedOrder) (string, error) {
	orders, errShop := load(ctx, dir, "shop", `SELECT id, total_cents, billed, tracking_id, label FROM orders`)
	bills, errBilling := load(ctx, dir, "billing", `SELECT order_id, amount_cents, TRUE, '', '' FROM bills`)
	shipments, errShipping := load(ctx, dir, "shipping", `SELECT order_id, 0, packed, tracking_id, label FROM shipments`)
	if err := errors.Join(errShop, errBilling, errShipping); err != nil {
		return "", err
	}

	var faults []error
	wantOrders, wantBills, wantShipments := map[string]row{}, map[string]row{}, map[string]row{}
	var billedCents int64
	for _, order := range placed {
		// Shipping makes up tracking ID and label. The shop must have the same.
		trackingID, label := shipments[order.id].TrackingID, shipments[order.id].Label
		if trackingID == "" || label == "" {
			faults = append(faults, fmt.Errorf("shipping: %s has no label", order.id))
		}
		wantShipments[order.id] = row{Done: order.paid, TrackingID: trackingID, Label: label}
		wantOrders[order.id] = row{Cents: order.totalCents}
		if order.paid {
			wantOrders[order.id] = row{Cents: order.totalCents, Done: true, TrackingID: trackingID, Label: label}
			wantBills[order.id] = row{Cents: order.totalCents, Done: true}
			billedCents += order.totalCents
		}
	}
	faults = slices.Concat(faults,
		compare("shop", orders, wantOrders),
		compare("billing", bills, wantBills),
		compare("shipping", shipments, wantShipments),
	)
	if len(faults) > 0 {
		return "", fmt.Errorf("the databases do not match the orders placed:\n%w", errors.Join(faults...))
	}
	return fmt.Sprintf("  shop       %d orders\n  billing    %d bills, %s\n  shipping   %d labels, %d shipped\n",
		len(orders), len(bills), euros(billedCents), len(shipments), len(bills)), nil
}

func compare(service string, got, want map[string]row) (faults []error) {
	for _, id := range slices.Sorted(maps.Keys(want)) {
		if stored, ok := got[id]; !ok {
			faults = append(faults, fmt.Errorf("%s: %s is missing", service, id))
		} else if stored != want[id] {
			faults = append(faults, fmt.Errorf("%s: %s is %#v, want %#v", service, id, stored, want[id]))
		}
	}
	for _, id := range slices.Sorted(maps.Keys(got)) {
		if _, ok := want[id]; !ok {
			faults = append(faults, fmt.Errorf("%s: %s should not be there", service, id))
		}
	}
	return faults
}

func load(ctx context.Context, dir, service, query string) (map[string]row, error) {
	db, err := system.OpenDatabase(dir, service)
	if err != nil {
		return nil, err
	}
	defer db.Close()
	rows, err := db.QueryContext(ctx, query)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", service, err)
	}
	defer rows.Close()
	byOrder := map[string]row{}
	for rows.Next() {
		var id string
		var r row
		if err := rows.Scan(&id, &r.Cents, &r.Done, &r.TrackingID, &r.Label); err != nil {
			return nil, fmt.Errorf("read %s: %w", service, err)
		}
		byOrder[id] = r
	}
	return byOrder, rows.Err()
}
