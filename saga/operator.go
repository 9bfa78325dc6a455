package saga

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/internal/admin"
	"github.com/eilbote/eilbote/internal/sagastore"
)

const (
	listPage     = 500
	detailRows   = 200
	mostOutcomes = 50
)

// answer takes an admin.SagaQuestion, and returns an admin.SagaAnswer.
func (r *Runner[S]) answer(ctx context.Context, request []byte) []byte {
	var q admin.SagaQuestion
	var a admin.SagaAnswer
	err := json.Unmarshal(request, &q)
	switch {
	case err != nil:
	case q.List != nil:
		a, err = r.list(ctx, *q.List)
	case q.Tally:
		a.Tally, err = r.tally(ctx)
	case q.Show != "":
		a.Detail, err = r.detail(ctx, q.Show)
	case q.End != "":
		err = r.endByHand(ctx, q.End, q.Outcome)
		if err == nil {
			a.Detail, err = r.detail(ctx, q.End)
		}
	default:
		err = errors.New("the question is not known to this process: upgrade its Eilbote")
	}
	var reply []byte
	if err == nil {
		reply, err = json.Marshal(a)
	}
	if err != nil {
		reply, _ = json.Marshal(admin.SagaAnswer{Error: r.subject() + ": " + err.Error(), NotFound: errors.Is(err, broker.ErrNotFound)})
	}
	return reply
}

// timeOf reads a stored time, of which 0 is none.
func timeOf(ms int64) time.Time {
	if ms == 0 {
		return time.Time{}
	}
	return time.UnixMilli(ms).UTC()
}

func (r *Runner[S]) list(ctx context.Context, f admin.SagaFilter) (admin.SagaAnswer, error) {
	filter := sagastore.Filter{Outcome: f.Outcome, Running: f.Running, Stuck: f.Stuck, After: f.After, ByUrgency: f.ByUrgency, Skip: max(0, f.Skip)}
	if f.OlderThan > 0 {
		filter.StartedBefore = r.now() - f.OlderThan.Milliseconds()
	}
	rows, err := r.store.List(ctx, filter, r.now(), listPage+1)
	a := admin.SagaAnswer{More: len(rows) > listPage}
	for _, i := range rows[:min(len(rows), listPage)] {
		a.Instances = append(a.Instances, admin.SagaInstance{Key: i.Key, Outcome: i.Outcome, Started: timeOf(i.Started), Changed: timeOf(i.Changed), Stuck: i.Stuck})
	}
	return a, err
}

func (r *Runner[S]) tally(ctx context.Context) (*admin.SagaTally, error) {
	outcomes, total, err := r.store.Outcomes(ctx, 1+mostOutcomes)
	if err != nil {
		return nil, err
	}
	t := &admin.SagaTally{Ended: total, Outcomes: map[string]int64{}}
	for _, o := range outcomes {
		if o.Name == "" {
			t.Running, t.Ended = o.Count, total-o.Count
		} else if len(t.Outcomes) < mostOutcomes {
			t.Outcomes[o.Name] = o.Count
		}
	}
	t.Stuck, _, err = r.store.Stuck(ctx, r.now())
	return t, err
}

func (r *Runner[S]) detail(ctx context.Context, key string) (*admin.SagaDetail, error) {
	row, err := r.get(ctx, key)
	if err != nil {
		return nil, err
	}
	d := &admin.SagaDetail{
		SagaInstance: admin.SagaInstance{Key: key, Outcome: row.Outcome, Started: timeOf(row.Started), Changed: timeOf(row.Changed)},
		Version:      row.Version, State: row.State, Pending: row.Pending, Events: row.Events,
	}
	for _, name := range slices.Sorted(maps.Keys(row.Timers)) {
		stuck := r.store.IsOverdue(row.Timers[name], r.now())
		d.Timers, d.Stuck = append(d.Timers, admin.SagaTimer{Name: name, Due: timeOf(row.Timers[name].Due), Stuck: stuck}), d.Stuck || stuck
	}
	for kind, list := range map[sagastore.Kind]*[]admin.SagaMessage{sagastore.Ask: &d.Asks, sagastore.Parked: &d.Parked, sagastore.Dead: &d.Dead} {
		messages, err := r.store.Unfinished(ctx, key, kind, detailRows)
		if err != nil {
			return nil, err
		}
		for _, m := range messages {
			stuck := m.StuckAt != 0 && m.StuckAt <= r.now()
			*list, d.Stuck = append(*list, admin.SagaMessage{ID: m.ID, Step: m.Step, Since: timeOf(m.Since), Stuck: stuck, Error: m.Error}), d.Stuck || stuck
		}
	}
	events, err := r.store.History(ctx, row, detailRows)
	for _, e := range events {
		d.History = append(d.History, admin.SagaEvent{Time: timeOf(e.Time), Step: e.Step, Result: e.Result, MessageID: e.MessageID})
	}
	return d, err
}

// endByHand ends an instance without running a step, and has it stop waiting for what has made it stuck.
// Until it is pruned, what comes later or is replayed is taken as after any other end.
func (r *Runner[S]) endByHand(ctx context.Context, key, outcome string) error {
	if err := errors.Join(checkKey(key), checkOutcome(outcome)); err != nil {
		return err
	}
	err := r.manager.Run(ctx, r.readCommitted(), func(ctx context.Context) error {
		t, err := r.begin(ctx, nil)
		if err != nil {
			return err
		}
		found, err := t.lock(ctx, key)
		if err == nil && !found {
			err = &notFoundError{key}
		}
		if err != nil {
			return err
		}
		return t.endByHand(ctx, outcome)
	})
	if err == nil {
		_ = r.reportStuck(ctx) // so that doctor agrees at once; the watch reports a failure
	}
	return err
}

func (t *turn[S]) endByHand(ctx context.Context, outcome string) error {
	t.row.Pending, t.row.Dead = nil, 0
	err := t.runner.store.Abandon(ctx, t.row.Key)
	if err == nil && t.row.Outcome == "" {
		err = t.end(ctx, outcome)
	}
	if err == nil {
		err = t.releaseParked(ctx)
	}
	if err != nil {
		return err
	}
	return t.record(ctx, "operator", "ended", "")
}
