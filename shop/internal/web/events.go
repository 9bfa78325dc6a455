package web

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"time"

	"github.com/eilbote/eilbote/shop/internal/core"
)

const (
	maxWatched = 50
	heartbeat  = 15 * time.Second // keeps proxies from closing a quiet stream
)

// streamOrders sends the orders named in the query as they are now, and each again whenever it changes. Every event is
// a whole order, so a client that reconnects, to any instance, has missed nothing.
func (s *Server) streamOrders(w http.ResponseWriter, r *http.Request) error {
	ids := r.URL.Query()["order"]
	if len(ids) == 0 || len(ids) > maxWatched {
		return refuse(http.StatusBadRequest, "name 1 to %d orders, as ?order=ID&order=ID", maxWatched)
	}
	changed, stop := s.watchers.Watch(ids) // before the first read, or a change could slip between the two
	defer stop()

	w.Header().Set("Content-Type", "text/event-stream")
	sent := map[string]orderView{}
	for {
		events, err := s.news(r.Context(), ids, sent)
		if err != nil && r.Context().Err() == nil {
			slog.ErrorContext(r.Context(), "event stream ended", "error", err)
		}
		// A browser reconnects after a stream that ends, but not after an error status.
		if !push(w, events) || err != nil {
			return nil
		}
		select {
		case <-changed:
		case <-time.After(heartbeat):
		case <-r.Context().Done():
			return nil
		case <-s.stopping:
			return nil
		}
	}
}

// news returns an event for each order that differs from what was sent, and notes it as sent.
func (s *Server) news(ctx context.Context, ids []string, sent map[string]orderView) (events string, err error) {
	for _, id := range ids {
		order, err := s.orders.Get(ctx, id)
		if errors.Is(err, core.ErrNotFound) {
			continue
		} else if err != nil {
			return events, err
		}
		if now := view(order); now != sent[id] {
			data, err := json.Marshal(now)
			if err != nil {
				return events, err
			}
			events += fmt.Sprintf("data: %s\n\n", data)
			sent[id] = now
		}
	}
	return events, nil
}

// push writes events, and a comment that serves as the heartbeat. It reports whether the client is still reading.
func push(w http.ResponseWriter, events string) bool {
	control := http.NewResponseController(w)
	if control.SetWriteDeadline(time.Now().Add(timeout)) != nil {
		return false
	}
	_, err := io.WriteString(w, events+":\n\n")
	return err == nil && control.Flush() == nil
}
