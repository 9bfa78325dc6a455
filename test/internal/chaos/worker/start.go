package main

import (
	"cmp"
	"context"
	"net"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/listener"
	"github.com/eilbote/eilbote/saga"
	"github.com/eilbote/eilbote/test/internal/chaos/protocol"
	"github.com/eilbote/eilbote/tx"
	"github.com/eilbote/eilbote/tx/postgres"
	"github.com/eilbote/eilbote/tx/sqlite"
)

// retainBytes is so large that no journal is trimmed.
const retainBytes = 1 << 40

// start leaves in w.stops what it has opened, also if it fails.
func (w *worker) start(ctx context.Context) error {
	if err := w.connect(ctx); err != nil || w.Service == protocol.Source {
		return err
	}
	db, err := w.openDatabase()
	if err != nil {
		return err
	}
	config := listener.Config{App: string(w.Service)}
	if db != nil {
		w.stops = append(w.stops, func(context.Context) error { return db.Close() })
		if config.Transactions, err = tx.Open(ctx, w.client, tx.Config{App: config.App, Database: db}); err != nil {
			return err
		}
		w.stops = append(w.stops, config.Transactions.Close)
	}
	endpoints := w.endpoints(db)
	if w.Service == protocol.Ledger {
		runner, err := saga.Open(ctx, w.client, config.Transactions, sale{w, db})
		if err != nil {
			return err
		}
		endpoints = append(endpoints, runner.Endpoints()...)
	}
	container, err := listener.New(w.client, config, endpoints...)
	if err != nil {
		return err
	}
	w.stops = append(w.stops, container.Stop)
	return container.Start(ctx)
}

func (w *worker) openDatabase() (*tx.Database, error) {
	switch w.Service {
	case protocol.Ledger:
		return postgres.Open(w.Database)
	case protocol.Archive:
		return sqlite.Open(w.Database)
	default:
		return nil, nil
	}
}

func (w *worker) connect(ctx context.Context) (err error) {
	busy := cmp.Or(w.JournalBytes, retainBytes)
	config := broker.Config{
		URL: w.URL, Replicas: w.Replicas, Lease: protocol.Lease, Retain: 24 * time.Hour,
		Destinations: map[string]broker.DestinationConfig{
			protocol.Orders: {Kind: "queue", Partitions: w.Partitions, RetainBytes: busy},
			protocol.Routed: {Kind: "topic", RetainBytes: busy, Subscriptions: map[string]broker.SubscriptionConfig{string(protocol.Ledger): {}}},
			protocol.Booked: {RetainBytes: busy}, protocol.Receipts: {RetainBytes: retainBytes}, protocol.Alarms: {RetainBytes: retainBytes},
			protocol.Sales: {Kind: "queue", RetainBytes: retainBytes}, protocol.Charges: {Kind: "queue", RetainBytes: retainBytes},
		},
	}
	if w.Proxies != nil {
		config.URL, config.Redis = "", w.ownClient()
		w.stops = append(w.stops, func(context.Context) error { return config.Redis.Close() })
	}
	if w.client, err = broker.Open(ctx, config); err == nil {
		w.stops = append(w.stops, w.client.Close)
	}
	return err
}

// ownClient keeps go-redis's defaults, its retries included, as a user's client would.
func (w *worker) ownClient() redis.UniversalClient {
	scheme, rest, _ := strings.Cut(w.URL, "://")
	hosts, master, _ := strings.Cut(rest, "/")
	return redis.NewUniversalClient(&redis.UniversalOptions{
		Addrs: strings.Split(hosts, ","), MasterName: master, IsClusterMode: scheme == "redis+cluster",
		Dialer: func(ctx context.Context, network, addr string) (net.Conn, error) {
			return (&net.Dialer{Timeout: 5 * time.Second}).DialContext(ctx, network, cmp.Or(w.Proxies[addr], addr))
		},
	})
}
