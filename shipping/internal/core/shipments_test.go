package core_test

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eilbote/eilbote/shipping/internal/core"
)

// depot is the store and the dispatcher of one shipment.
type depot struct {
	shipment   core.Shipment
	dispatched []core.Shipment
}

func (d *depot) Lock(_ context.Context, orderID string) (core.Shipment, error) {
	d.shipment.OrderID = orderID
	return d.shipment, nil
}

func (d *depot) Save(_ context.Context, shipment core.Shipment) error {
	d.shipment = shipment
	return nil
}

func (d *depot) Dispatch(_ context.Context, shipment core.Shipment) error {
	d.dispatched = append(d.dispatched, shipment)
	return nil
}

func (d *depot) CountShipped(context.Context) (int64, error) { return int64(len(d.dispatched)), nil }

var order = core.Order{ID: "o-7", Customer: "Customer 7", Address: "7 Sample Street", Express: true}

func TestOrderLeavesOnceWhicheverComesFirst(t *testing.T) {
	prepare := func(s *core.Shipments) error { return s.Prepare(t.Context(), order) }
	pack := func(s *core.Shipments) error { return s.MarkPacked(t.Context(), order.ID) }
	for name, steps := range map[string][2]func(*core.Shipments) error{
		"label first":  {prepare, pack},
		"parcel first": {pack, prepare},
	} {
		t.Run(name, func(t *testing.T) {
			d := &depot{}
			shipments := core.NewShipments(d, d)

			require.NoError(t, steps[0](shipments))
			require.Empty(t, d.dispatched)
			require.NoError(t, steps[1](shipments))
			require.NoError(t, pack(shipments))
			require.ErrorIs(t, prepare(shipments), core.ErrAlreadyPrepared)

			require.Equal(t, []core.Shipment{d.shipment}, d.dispatched)
			require.True(t, d.shipment.Express)
			require.Regexp(t, `^EB[A-Z2-7]{14}$`, d.shipment.TrackingID)
			for _, line := range []string{"EXPRESS", d.shipment.TrackingID, order.ID, order.Customer, order.Address} {
				require.Contains(t, d.shipment.Label, line+"\n")
			}
		})
	}
}

func TestInvalidInputIsNotStored(t *testing.T) {
	d := &depot{}
	shipments := core.NewShipments(d, d)

	err := shipments.Prepare(t.Context(), core.Order{Customer: "x\nService: EXPRESS", Address: strings.Repeat("a", 201)})

	require.ErrorIs(t, err, core.ErrInvalid)
	for _, field := range []string{"id", "customer", "address"} {
		require.ErrorContains(t, err, field+" must be")
	}
	require.ErrorIs(t, shipments.MarkPacked(t.Context(), ""), core.ErrInvalid)
	require.Zero(t, d.shipment)
}
