package console

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/internal/admin"
	"github.com/eilbote/eilbote/message"
)

const (
	// The view of all timers shows so many of each of its first destinations.
	previewedDestinations = 8
	previewedTimers       = 5

	// runWindow is for how long a schedule that was run by hand refuses to be run again.
	runWindow = 10 * time.Second
)

type timerRow struct {
	Name       string    `json:"name"`
	Due        time.Time `json:"due"`
	Last       time.Time `json:"last,omitzero"`
	Cron       string    `json:"cron,omitempty"`
	Zone       string    `json:"zone,omitempty"`
	Paused     bool      `json:"paused"`
	Late       bool      `json:"late"`
	Unfinished bool      `json:"unfinished"`
	Declared   bool      `json:"declared"`
	Orphaned   bool      `json:"orphaned"` // the listener that declared it is not running
}

// A timedDestination is one that has timers, with some of them.
type timedDestination struct {
	mailbox
	Count  int64              `json:"count"`
	Timers *rowPage[timerRow] `json:"timers,omitempty"`
}

func (s *server) describeTimers(status admin.Status, timers []admin.Timer, skip, size int) timedDestination {
	now := s.client.Now()
	page := rowPageOf(timers, skip, size, func(t admin.Timer) timerRow {
		return timerRow{
			Name: t.Name, Due: t.Due, Last: t.Last, Cron: t.Schedule.Cron, Zone: t.Schedule.Zone, Paused: t.Paused, Late: t.IsLate(now),
			Unfinished: t.Unfinished, Declared: t.Declared, Orphaned: t.Declared && !status.HasDeclarer(t.Name),
		}
	})
	return timedDestination{mailboxOf(status, ""), status.Timers, &page}
}

// timed lists the destinations that have timers.
func (s *server) timed(ctx context.Context, _ url.Values) ([]timedDestination, error) {
	figures, err := s.readings.current(ctx)
	if err != nil {
		return nil, err
	}
	all := []timedDestination{}
	for _, status := range figures.Statuses {
		if status.Timers == 0 {
			continue
		}
		d := timedDestination{mailbox: mailboxOf(status, ""), Count: status.Timers}
		if len(all) < previewedDestinations {
			timers, err := s.soonestTimers(ctx, status.Destination, previewedTimers+1)
			if err != nil {
				return nil, err
			}
			d = s.describeTimers(status, timers, 0, previewedTimers)
		}
		all = append(all, d)
	}
	return all, nil
}

// timers lists a page of one destination's timers. Without "show" and "q" it reads no further than that.
func (s *server) timers(ctx context.Context, query url.Values) (timedDestination, error) {
	skip, err := wholeNumber(query, "skip")
	if err != nil {
		return timedDestination{}, err
	}
	d, err := s.destination(ctx, query)
	if err != nil {
		return timedDestination{}, err
	}
	var timers []admin.Timer
	if show, part := query.Get("show"), query.Get("q"); show == "" && part == "" {
		timers, err = s.soonestTimers(ctx, d.Destination, skip+pageSize+1)
	} else {
		timers, err = s.searchTimers(ctx, d.Destination, show, part)
	}
	return s.describeTimers(d.Status, timers, skip, pageSize), err
}

func (s *server) soonestTimers(ctx context.Context, d message.Destination, most int) (timers []admin.Timer, err error) {
	for t, err := range s.client.Timers(ctx, d, false) {
		if err != nil {
			return nil, err
		}
		timers = append(timers, t)
		if len(timers) == most {
			break
		}
	}
	return timers, nil
}

// searchTimers finds schedules and paused timers by a part of their name, and any other timer by
// all of it. A timer of exactly that name comes first, and then the soonest.
func (s *server) searchTimers(ctx context.Context, d message.Destination, show, part string) ([]admin.Timer, error) {
	now := s.client.Now()
	isShown := map[string]func(*admin.Timer) bool{
		"":          func(*admin.Timer) bool { return true },
		"schedules": func(t *admin.Timer) bool { return t.Schedule.Cron != "" },
		"paused":    func(t *admin.Timer) bool { return t.Paused },
		"late":      func(t *admin.Timer) bool { return t.IsLate(now) },
	}[show]
	if isShown == nil {
		return nil, badInput(fmt.Errorf("show is %.100q: give schedules, paused or late", show))
	}
	found, err := s.client.Schedules(ctx, d)
	if err != nil {
		return nil, err
	}
	lower := strings.ToLower(part)
	found = slices.DeleteFunc(found, func(t admin.Timer) bool {
		return t.Name == part || !isShown(&t) || !strings.Contains(strings.ToLower(t.Name), lower)
	})
	slices.SortFunc(found, func(a, b admin.Timer) int { return cmp.Or(a.Due.Compare(b.Due), strings.Compare(a.Name, b.Name)) })
	if part == "" {
		return found, nil
	}
	exact, err := s.client.Timer(ctx, d, part)
	switch {
	case err == nil && isShown(&exact):
		return slices.Insert(found, 0, exact), nil
	case err == nil, errors.Is(err, broker.ErrNotFound):
		return found, nil
	default:
		return nil, err
	}
}

type timerRequest struct {
	Timer string `json:"timer"`
}

func (s *server) runTimer(ctx context.Context, d destination, r timerRequest) error {
	_, err := s.client.RunTimerOnce(ctx, d.physical(), r.Timer, runWindow)
	switch {
	case errors.Is(err, admin.ErrJustRun):
		return conflict(fmt.Errorf("%w: for one more tick, wait a moment", err))
	case errors.Is(err, admin.ErrTickUnfinished):
		return conflict(fmt.Errorf("%w, and ticks never overlap", err))
	default:
		return explainMissingTimer(err)
	}
}

type timerPauseRequest struct {
	timerRequest
	pauseRequest
}

func (s *server) pauseTimer(ctx context.Context, d destination, r timerPauseRequest) error {
	_, err := s.client.SetTimerPaused(ctx, d.physical(), r.Timer, r.Paused)
	return explainMissingTimer(err)
}

func (s *server) cancelTimer(ctx context.Context, d destination, r timerRequest) error {
	t, err := s.client.Timer(ctx, d.physical(), r.Timer)
	if err != nil {
		return explainMissingTimer(err)
	}
	if t.Declared && d.HasDeclarer(t.Name) {
		return conflict(fmt.Errorf("a running listener declares the schedule %q, so it would come back within seconds: pause it", t.Name))
	}
	_, err = s.client.CancelTimer(ctx, d.physical(), r.Timer)
	return explainMissingTimer(err)
}

func explainMissingTimer(err error) error {
	if errors.Is(err, broker.ErrNotFound) {
		return fmt.Errorf("%w: it may have fired or been cancelled", err)
	}
	return err
}
