package console

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/eilbote/eilbote/broker"
)

const (
	mostRequestBytes = 64 << 10
	readTime         = 20 * time.Second
)

// A refusal is an error of the request, not of the broker.
type refusal struct {
	status int
	error
}

func badInput(err error) error { return refusal{http.StatusBadRequest, err} }

// read serves a route that changes nothing.
func read[Answer any](answer func(context.Context, url.Values) (Answer, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), readTime)
		defer cancel()
		a, err := answer(ctx, r.URL.Query())
		if err != nil {
			fail(w, err)
			return
		}
		writeJSON(w, http.StatusOK, a)
	}
}

// An outcome says how many messages a change affected.
type outcome struct {
	Count int64 `json:"count"`
}

// change serves a route that changes the mailbox in its query, and logs what it did.
func change[Request any](s *server, apply func(context.Context, mailbox, Request) (int64, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if s.readOnly {
			fail(w, refusal{http.StatusForbidden, errors.New("this console is read-only")})
			return
		}
		var request Request
		decoder := json.NewDecoder(http.MaxBytesReader(w, r.Body, mostRequestBytes))
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(&request); err != nil {
			fail(w, badInput(fmt.Errorf("read the request: %w", err)))
			return
		}
		m, err := s.mailbox(r.Context(), r.URL.Query())
		if err != nil {
			fail(w, err)
			return
		}
		n, err := apply(r.Context(), m, request)
		s.readings.outdate()
		s.monitor.Forget(m.stored)
		if err == nil || n > 0 {
			text, _ := json.Marshal(request) // it came from JSON
			s.client.Logger().Info("an operator made a change in the console", "route", r.URL.Path, "request", string(text),
				"broker", m.Broker, "destination", m.Name, "subscription", m.Subscription, "messages", n, "peer", r.RemoteAddr)
		}
		switch {
		case err == nil:
			writeJSON(w, http.StatusOK, outcome{n})
		case n > 0:
			fail(w, fmt.Errorf("done for %d message(s), but: %w", n, err))
		default:
			fail(w, err)
		}
	}
}

func fail(w http.ResponseWriter, err error) {
	status := http.StatusServiceUnavailable
	if refused, ok := errors.AsType[refusal](err); ok {
		status = refused.status
	} else if errors.Is(err, broker.ErrNotFound) {
		status = http.StatusNotFound
	}
	writeJSON(w, status, map[string]string{"error": err.Error()})
}

func writeJSON[Body any](w http.ResponseWriter, status int, body Body) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // fails only if the browser has gone
}
