package framework

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"
)

// health is ready between the handlers' start and the beginning of the stop,
// as long as check passes.
type health struct {
	running atomic.Bool
	check   func() error
}

func (h *health) ready() error {
	if !h.running.Load() {
		return errors.New("starting or stopping")
	}
	return h.check()
}

func probe(check func() error) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		if err := check(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ok\n")
	}
}

func serveAdmin(ctx context.Context, address string, h *health, metrics http.Handler, log *slog.Logger) (shutdown func(context.Context) error, err error) {
	socket, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("cannot serve the admin address: %w: choose another with EILBOTE_ADMIN_ADDRESS", err)
	}
	mux := http.NewServeMux()
	// An outage ends by itself, and restarting the process would not end it sooner.
	mux.Handle("GET /livez", probe(func() error { return nil }))
	mux.Handle("GET /readyz", probe(h.ready))
	mux.Handle("GET /metrics", metrics)
	server := &http.Server{
		Handler:           mux,
		ReadHeaderTimeout: 10 * time.Second,
		WriteTimeout:      time.Minute,
		IdleTimeout:       5 * time.Minute,
		ErrorLog:          slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := server.Serve(socket); !errors.Is(err, http.ErrServerClosed) {
			log.Error("the admin server failed", "error", err)
		}
	}()
	log.InfoContext(ctx, "serving health and metrics", "address", socket.Addr().String())

	return func(context.Context) error {
		err := server.Close() // no probe or scrape is worth waiting for
		<-done
		return err
	}, nil
}
