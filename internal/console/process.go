package console

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
)

// processRoutes serves the views of timers, groups and sagas, and the remedies of findings.
func (s *server) processRoutes(api *http.ServeMux) {
	api.Handle("GET /api/timed", read(s.timed))
	api.Handle("GET /api/timers", read(s.timers))
	api.Handle("POST /api/timer/run", change(s, s.runTimer))
	api.Handle("POST /api/timer/pause", change(s, s.pauseTimer))
	api.Handle("POST /api/timer/cancel", change(s, s.cancelTimer))

	api.Handle("GET /api/groups", read(s.groups))
	api.Handle("POST /api/group/pause", change(s, s.pauseGroup))
	api.Handle("POST /api/group/release", change(s, s.releaseGroup))
	api.Handle("POST /api/group/limit", change(s, s.limitGroup))

	api.Handle("GET /api/sagas", read(s.sagas))
	api.Handle("GET /api/saga/outcomes", read(s.sagaOutcomes))
	api.Handle("GET /api/saga/instances", read(s.sagaInstances))
	api.Handle("GET /api/saga/instance", read(s.sagaInstance))
	api.Handle("POST /api/saga/end", change(s, s.endInstance))

	api.Handle("POST /api/forget-gap", change(s, s.forgetGap))
}

func (s *server) forgetGap(ctx context.Context, m mailbox, _ struct{}) (int64, error) {
	if !m.topic {
		return 0, badInput(fmt.Errorf("%q is a queue: only a subscription has a backfill", m.Name))
	}
	return 0, s.client.ForgetGap(ctx, m.destination(), m.Subscription)
}

// rowsPerPage is how many timers, groups or instances the page shows at once.
const rowsPerPage = 50

// A rowPage is one page of a list.
type rowPage[Row any] struct {
	Rows []Row `json:"rows"`
	Skip int   `json:"skip"` // how many rows come before these
	Size int   `json:"size"` // of a full page
	More bool  `json:"more"`
}

// rowPageOf returns the rows after the first skip, given at least one more than fit if there are more.
func rowPageOf[Item, Row any](all []Item, skip, size int, describe func(Item) Row) rowPage[Row] {
	l := rowPage[Row]{Rows: []Row{}, Skip: skip, Size: size, More: len(all) > skip+size}
	for _, item := range all[min(skip, len(all)):min(skip+size, len(all))] {
		l.Rows = append(l.Rows, describe(item))
	}
	return l
}

// wholeNumber reads a parameter that is 0 if it is absent.
func wholeNumber(query url.Values, name string) (int, error) {
	if query.Get(name) == "" {
		return 0, nil
	}
	n, err := strconv.ParseUint(query.Get(name), 10, 30)
	if err != nil {
		return 0, badInput(fmt.Errorf("%s is %.100q: give a whole number up to a billion", name, query.Get(name)))
	}
	return int(n), nil
}

// conflict marks an error as the refusal of a change that its subject does not allow now.
func conflict(err error) error { return refusal{http.StatusConflict, err} }
