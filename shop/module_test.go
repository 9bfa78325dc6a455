package shop_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"path"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/fx"

	"github.com/eilbote/eilbote/framework/apptest"
	"github.com/eilbote/eilbote/message"
	"github.com/eilbote/eilbote/shop"
	"github.com/eilbote/eilbote/shop/internal/core"
	"github.com/eilbote/eilbote/tx"
	"github.com/eilbote/eilbote/tx/sqlite"
)

var (
	newOrders    = message.Topic("NewOrders")
	orderEvents  = message.Topic("OrderEvents")
	orderChanges = message.Topic("OrderChanges")
	documents    = message.Queue("ShippingDocuments")
)

// A fixture is the shop with its HTTP API.
type fixture struct {
	*apptest.App
	t      *testing.T
	orders string // the URL
}

func start(t *testing.T, options ...fx.Option) fixture {
	t.Helper()
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	file := filepath.Join(t.TempDir(), "shop.db")
	app := apptest.Start(t, shop.Module, fx.Options(options...), fx.Provide(
		func() (*tx.Database, error) { return sqlite.Open(file) },
		func() net.Listener { return socket },
	))
	return fixture{App: app, t: t, orders: "http://" + socket.Addr().String() + "/api/orders"}
}

// place returns the ID of the order that has the idempotency key.
func (f fixture) place(key string, wantStatus int) string {
	f.t.Helper()
	request, err := http.NewRequestWithContext(f.t.Context(), http.MethodPost, f.orders, strings.NewReader(
		`{"sku": "pen", "quantity": 2, "express": true, "customer": "C", "address": "A", "paymentToken": "tok_ok"}`))
	require.NoError(f.t, err)
	request.Header = http.Header{"Content-Type": {"application/json"}, "Idempotency-Key": {key}}
	response, err := http.DefaultClient.Do(request)
	require.NoError(f.t, err)
	defer response.Body.Close()
	require.Equal(f.t, wantStatus, response.StatusCode)
	return path.Base(response.Header.Get("Location"))
}

func (f fixture) get(resource string) string {
	f.t.Helper()
	response, err := http.Get(f.orders + "/" + resource)
	require.NoError(f.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(f.t, err)
	require.Equal(f.t, http.StatusOK, response.StatusCode)
	return string(body)
}

// report sends what billing or shipping would say of an order, and settles.
func (f fixture) report(id, event string) {
	f.t.Helper()
	order := message.WithProperty("orderId", id)
	if event == "SHIPPING_LABEL" {
		f.Send(documents, "the label", order, message.WithType(event))
	} else {
		f.Send(orderEvents, nil, order, message.WithProperty("event", event), message.WithProperty("trackingId", "EB1"))
	}
	f.Settle()
}

func TestOrderIsPublishedOnce(t *testing.T) {
	t.Parallel()
	f := start(t)

	id := f.place("k", http.StatusCreated)
	require.Equal(t, id, f.place("k", http.StatusOK))
	f.Settle()

	sent := f.Sent(newOrders)
	require.Len(t, sent, 1)
	require.JSONEq(t, `{"id": "`+id+`", "sku": "pen", "quantity": 2, "totalCents": 6800, "express": true,
		"customer": "C", "address": "A", "paymentToken": "tok_ok"}`, string(sent[0].Body))
	require.Equal(t, 8, sent[0].Priority)
	require.Contains(t, f.get(id), `"status":"placed"`)
}

func TestReportsComeInAnyOrder(t *testing.T) {
	t.Parallel()
	type step struct{ event, status string }
	for name, steps := range map[string][]step{
		"bill first":     {{"BILL_AVAILABLE", "billed"}, {"SHIPPING_LABEL", "billed"}, {"ORDER_SHIPPED", "shipped"}},
		"shipment first": {{"ORDER_SHIPPED", "shipped"}, {"BILL_AVAILABLE", "shipped"}, {"SHIPPING_LABEL", "shipped"}},
		"label first":    {{"SHIPPING_LABEL", "placed"}, {"ORDER_SHIPPED", "shipped"}, {"BILL_AVAILABLE", "shipped"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := start(t)
			id := f.place("k", http.StatusCreated)

			for _, s := range steps {
				f.report(id, s.event)
				require.Contains(t, f.get(id), `"status":"`+s.status+`"`, s.event)
			}

			require.Contains(t, f.get(id), `"billed":true,"trackingId":"EB1"`)
			require.Equal(t, "the label", f.get(id+"/label"))
			require.Empty(t, f.Dead())
		})
	}
}

func TestDuplicateDeliveryChangesTheOrderOnce(t *testing.T) {
	t.Parallel()
	f := start(t)
	id := f.place("k", http.StatusCreated)

	f.Duplicate(orderEvents)
	f.report(id, "BILL_AVAILABLE")

	require.Contains(t, f.get(id), `"status":"billed"`)
	require.Len(t, f.Sent(orderChanges), 1)
}

// failsOnce fails to announce the first change, which is stored by then.
type failsOnce struct {
	core.Publisher
	calls atomic.Int32
}

func (p *failsOnce) OrderChanged(ctx context.Context, id string) error {
	if p.calls.Add(1) == 1 {
		return errors.New("not now")
	}
	return p.Publisher.OrderChanged(ctx, id)
}

func TestFailedReportIsUndoneAndRetried(t *testing.T) {
	t.Parallel()
	f := start(t, fx.Decorate(func(p core.Publisher) core.Publisher { return &failsOnce{Publisher: p} }))
	id := f.place("k", http.StatusCreated)

	f.report(id, "BILL_AVAILABLE")
	require.Contains(t, f.get(id), `"status":"placed"`)

	f.Advance(time.Minute)
	require.Contains(t, f.get(id), `"status":"billed"`)
}

func TestUnknownOrderIsRejectedAndUnknownEventIgnored(t *testing.T) {
	t.Parallel()
	f := start(t)

	f.report("o-unknown", "ORDER_PACKED")
	require.Empty(t, f.Dead())

	f.report("o-unknown", "BILL_AVAILABLE")
	dead := f.Dead()
	require.Len(t, dead, 1)
	require.Equal(t, "REJECTED", dead[0].Properties[message.DeadReason])
	require.Contains(t, dead[0].Properties[message.DeadError], `no such order: "o-unknown"`)
}
