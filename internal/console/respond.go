package console

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"time"

	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/internal/admin"
)

const (
	mostRequestBytes = 64 << 10
	requestTime      = 20 * time.Second
)

// A refusal is an error of the request, not of the broker.
type refusal struct {
	status int
	error
}

func badInput(err error) error { return refusal{http.StatusBadRequest, err} }

// conflict marks an error as the refusal of a change that its subject does not allow now.
func conflict(err error) error { return refusal{http.StatusConflict, err} }

// read serves a route that changes nothing.
func read[Answer any](answer func(context.Context, url.Values) (Answer, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), requestTime)
		defer cancel()
		a, err := answer(ctx, r.URL.Query())
		if err != nil {
			fail(w, err)
			return
		}
		writeJSON(w, http.StatusOK, a)
	}
}

// statusOf tells the request's faults from those of a broker.
func statusOf(err error) int {
	refused, isRefusal := errors.AsType[refusal](err)
	switch {
	case isRefusal:
		return refused.status
	case errors.Is(err, admin.ErrBadCursor):
		return http.StatusBadRequest
	case errors.Is(err, broker.ErrNotFound):
		return http.StatusNotFound
	case errors.Is(err, admin.ErrNotHolder), errors.Is(err, admin.ErrOldProcess):
		return http.StatusConflict
	default:
		return http.StatusServiceUnavailable
	}
}

func fail(w http.ResponseWriter, err error) {
	writeJSON(w, statusOf(err), map[string]string{"error": err.Error()})
}

func writeJSON[Body any](w http.ResponseWriter, status int, body Body) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // fails only if the browser has gone
}
