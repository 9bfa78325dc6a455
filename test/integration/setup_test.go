// Package integration_test tests Eilbote beside sqlc, GORM, pgx and fx, on PostgreSQL.
package integration_test

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/internal/testenv"
	"github.com/eilbote/eilbote/listener"
	"github.com/eilbote/eilbote/message"
	"github.com/eilbote/eilbote/test/integration/internal/stdqueries"
	"github.com/eilbote/eilbote/tx"
	"github.com/eilbote/eilbote/tx/postgres"
)

var (
	Orders, Billed = message.Queue("Orders"), message.Queue("Billed")

	errDeclined = errors.New("card declined")
)

const (
	schema   = "CREATE TABLE bills (order_id text PRIMARY KEY)"
	patience = 30 * time.Second
)

func TestMain(m *testing.M) { testenv.Main(m) }

// A site is a service's database, client and manager.
type site struct {
	t       *testing.T
	url     string
	db      *tx.Database
	client  *broker.Client
	manager *tx.Manager
}

// onBrokers runs a test with a new database on each broker.
func onBrokers(t *testing.T, run func(*testing.T, *site)) {
	t.Helper()
	t.Parallel()
	testenv.Brokers(t, func(t *testing.T, url string) { run(t, open(t, url)) })
}

func onRedis(t *testing.T) *site {
	t.Helper()
	t.Parallel()
	return open(t, testenv.Redis(t))
}

func open(t *testing.T, brokerURL string) *site {
	t.Helper()
	s, lasting := &site{t: t, url: testenv.Postgres(t)}, context.WithoutCancel(t.Context())
	var err error
	s.db, err = postgres.Open(s.url)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.db.Close()) })
	_, err = s.db.ExecContext(t.Context(), schema)
	require.NoError(t, err)

	s.client, err = broker.Open(t.Context(), broker.Config{URL: brokerURL, Namespace: testenv.Namespace(t), Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.client.Close(lasting)) })
	s.manager, err = tx.Open(t.Context(), s.client, tx.Config{App: "billing", Database: s.db})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.manager.Close(lasting)) })
	return s
}

type handler func(context.Context, *listener.Delivery[string]) error

func (handler) Activation() listener.Activation {
	return listener.Activation{Destination: Orders, Redelivery: listener.Redelivery{Delay: time.Millisecond}}
}

func (h handler) OnMessage(ctx context.Context, d *listener.Delivery[string]) error { return h(ctx, d) }

func (s *site) listen(h handler) {
	s.t.Helper()
	container, err := listener.New(s.client, listener.Config{Transactions: s.manager}, listener.Bind(h))
	require.NoError(s.t, err)
	require.NoError(s.t, container.Start(s.t.Context()))
	s.t.Cleanup(func() { require.NoError(s.t, container.Stop(context.WithoutCancel(s.t.Context()))) })
}

func (s *site) order(id string) {
	s.t.Helper()
	_, err := s.client.Send(s.t.Context(), Orders, id)
	require.NoError(s.t, err)
}

func (s *site) announce(ctx context.Context, order string) error {
	_, err := s.client.Send(ctx, Billed, order)
	return err
}

func (s *site) take(queue message.Destination) *message.Message {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), patience)
	defer cancel()
	consumer, err := s.client.Consumer(ctx, broker.ConsumerConfig{Destination: queue})
	require.NoError(s.t, err)
	defer consumer.Close(ctx)
	m, err := consumer.Receive(ctx)
	require.NoError(s.t, err)
	require.NoError(s.t, m.Ack(ctx))
	return m.Message
}

// requireBilled checks that exactly these orders have a row and an announcement.
// A last send through the outbox shows that nothing else is on its way.
func (s *site) requireBilled(orders ...string) {
	s.t.Helper()
	for _, order := range orders {
		require.Equal(s.t, order, string(s.take(Billed).Body))
	}
	require.NoError(s.t, s.manager.Run(s.t.Context(), func(ctx context.Context) error { return s.announce(ctx, "the end") }))
	require.Equal(s.t, "the end", string(s.take(Billed).Body))
	rows, err := stdqueries.New(s.db).ListBills(s.t.Context())
	require.NoError(s.t, err)
	require.Equal(s.t, orders, rows)
}

// checkHandler has a handler store bills. One order is rejected after its work, and
// the other commits at its second attempt.
func (s *site) checkHandler(store func(ctx context.Context, order string) error) {
	s.t.Helper()
	s.listen(func(ctx context.Context, d *listener.Delivery[string]) error {
		if err := errors.Join(store(ctx, d.Body), s.announce(ctx, d.Body)); err != nil {
			return listener.Reject(err)
		}
		if d.Body == "declined" {
			return listener.Reject(errDeclined)
		}
		if d.Attempt == 1 {
			return errDeclined
		}
		return nil
	})
	s.order("declined")
	require.Equal(s.t, "card declined", s.take(message.DMQ).Properties[message.DeadError])
	s.order("paid")
	s.requireBilled("paid")
}

// checkOwnTransaction has bill roll one order back, and commit another. It must
// call charge after its work and before its commit.
func (s *site) checkOwnTransaction(bill func(ctx context.Context, order string, charge func() error) error) {
	s.t.Helper()
	require.ErrorIs(s.t, bill(s.t.Context(), "declined", func() error { return errDeclined }), errDeclined)
	require.NoError(s.t, bill(s.t.Context(), "paid", func() error { return nil }))
	s.requireBilled("paid")
}
