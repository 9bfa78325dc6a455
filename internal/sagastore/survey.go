package sagastore

import (
	"context"
	"database/sql"
	"strconv"
)

// A Filter chooses instances. Its zero value chooses all.
type Filter struct {
	Outcome       string
	Running       bool
	Stuck         bool
	StartedBefore int64
	After         string // a key

	// ByUrgency replaces the order of keys: the stuck first, then those that run, the oldest first,
	// and then those that have ended, the latest first.
	ByUrgency bool
	Skip      int
}

// began is when an instance started, or else when its row was made.
const began = "CASE started_at WHEN 0 THEN changed_at ELSE started_at END"

// A Summary is an Instance without its state and its progress.
type Summary struct {
	Key, Outcome     string
	Started, Changed int64
	Stuck            bool
}

// stuckKeys selects the keys of the instances that are stuck at the time $3, some of them twice.
func (s *Store) stuckKeys() string {
	return "SELECT saga_key FROM " + s.messages + ours + " AND stuck_at <= $3 UNION ALL SELECT saga_key FROM " + s.instances + s.overdue()
}

// overdue is the condition for an instance that a timer makes stuck at the time $3.
func (s *Store) overdue() string {
	return ours + " AND due_at <= CAST($3 AS bigint) - " + strconv.FormatInt(s.timerPatience, 10)
}

// IsOverdue reports whether a timer makes its instance stuck.
func (s *Store) IsOverdue(t Timer, now int64) bool { return t.Due <= now-s.timerPatience }

// longestOverdue returns the timer that has made its instance stuck for the longest, or nil.
func (s *Store) longestOverdue(ctx context.Context, now int64) (*Message, error) {
	scan := func(rows *sql.Rows) (*Instance, error) { return scanInstance(rows) }
	i, err := first(query(ctx, s, scan, "SELECT "+instanceColumns+" FROM "+s.instances+s.overdue()+" ORDER BY due_at LIMIT 1", now))
	if i == nil {
		return nil, err
	}
	name, due := i.firstTimer()
	return &Message{ID: i.Timers[name].ID, Kind: Overdue, Key: i.Key, Step: name, StuckAt: due + s.timerPatience}, err
}

// List returns the first instances that a filter chooses.
func (s *Store) List(ctx context.Context, f Filter, now int64, most int) ([]Summary, error) {
	isStuck := "saga_key IN (" + s.stuckKeys() + ")"
	statement := "SELECT saga_key, outcome, started_at, changed_at, " + isStuck + " AS stuck FROM " + s.instances + ours + " AND saga_key > $4"
	args := []any{now, asText(f.After)}
	and := func(condition string, value any) {
		args = append(args, value)
		statement += " AND " + condition + " $" + strconv.Itoa(2+len(args))
	}
	if f.Outcome != "" || f.Running {
		and("outcome =", asText(f.Outcome))
	}
	if f.StartedBefore != 0 {
		and(began+" <", f.StartedBefore)
	}
	if f.Stuck {
		statement += " AND " + isStuck
	}
	scan := func(rows *sql.Rows) (i Summary, err error) {
		err = rows.Scan(&i.Key, &i.Outcome, &i.Started, &i.Changed, &i.Stuck)
		return i, err
	}
	order := "saga_key"
	if f.ByUrgency {
		order = "stuck DESC, outcome <> '', CASE outcome WHEN '' THEN " + began + " ELSE -changed_at END, saga_key"
	}
	return query(ctx, s, scan, statement+" ORDER BY "+order+" LIMIT "+strconv.Itoa(most)+" OFFSET "+strconv.Itoa(f.Skip), args...)
}

// An Outcome counts the instances that have ended with one word, or without a Name those that have not ended.
type Outcome struct {
	Name  string
	Count int64
}

// Outcomes returns the one without a name and then the most frequent, and how many instances there
// are in all. It reads every instance.
func (s *Store) Outcomes(ctx context.Context, most int) (outcomes []Outcome, total int64, err error) {
	scan := func(rows *sql.Rows) (o Outcome, err error) {
		err = rows.Scan(&o.Name, &o.Count, &total)
		return o, err
	}
	outcomes, err = query(ctx, s, scan, "SELECT outcome, count(*), CAST(sum(count(*)) OVER () AS bigint) FROM "+s.instances+ours+
		" GROUP BY outcome ORDER BY outcome <> '', count(*) DESC, outcome LIMIT "+strconv.Itoa(most))
	return outcomes, total, err
}

// Stuck returns how many instances are stuck, and the row or timer that has made one so for the longest.
func (s *Store) Stuck(ctx context.Context, now int64) (count int64, oldest *Message, err error) {
	oldest, err = first(query(ctx, s, scanMessage, "SELECT "+messageColumns+" FROM "+s.messages+ours+" AND stuck_at <= $3 ORDER BY stuck_at LIMIT 1", now))
	if err != nil {
		return 0, nil, err
	}
	timer, err := s.longestOverdue(ctx, now)
	if timer != nil && (oldest == nil || timer.StuckAt < oldest.StuckAt) {
		oldest = timer
	}
	if oldest == nil || err != nil {
		return 0, nil, err
	}
	err = s.db.QueryRowContext(ctx, "SELECT count(DISTINCT saga_key) FROM ("+s.stuckKeys()+") AS stuck", s.app, s.saga, now).Scan(&count)
	return count, oldest, err
}

// prunable is the condition for an instance that has been idle since before $3, and waits for nothing.
func (s *Store) prunable() string {
	return ours + " AND idle_since < $3 AND NOT EXISTS (SELECT 1 FROM " + s.messages + " AS m WHERE m.app = $1 AND m.saga = $2 " +
		"AND m.saga_key = eilbote_sagas.saga_key AND (m.stuck_at IS NOT NULL OR m.kind = 'parked'))"
}

// One transaction prunes up to so many instances, and takes no further one once it has so many events.
const (
	instancesPerPrune = 200
	eventsPerPrune    = 10_000
)

// Prunable returns the keys of as many instances as one Prune can delete in a short time. It needs no transaction.
func (s *Store) Prunable(ctx context.Context, idleBefore int64) (keys []string, err error) {
	scan := func(rows *sql.Rows) (i Instance, err error) {
		err = rows.Scan(&i.Key, &i.Events)
		return i, err
	}
	oldest, err := query(ctx, s, scan,
		"SELECT saga_key, events FROM "+s.instances+s.prunable()+" ORDER BY idle_since LIMIT "+strconv.Itoa(instancesPerPrune), idleBefore)
	var events int64
	for _, i := range oldest {
		if events >= eventsPerPrune {
			break
		}
		keys, events = append(keys, i.Key), events+i.Events
	}
	return keys, err
}

// Prune deletes those of the instances that are still prunable, with all their rows, and returns how
// many. Call it in a transaction. It locks them first, so that it sees what a step has just committed.
func (s *Store) Prune(ctx context.Context, idleBefore int64, keys []string) (int, error) {
	keys, err := query(ctx, s, scanText, "SELECT saga_key FROM "+s.instances+ours+among(3, keys)+s.forUpdate+s.skipLocked, asArgs(keys)...)
	if err != nil || len(keys) == 0 {
		return 0, err
	}
	keys, err = query(ctx, s, scanText, "DELETE FROM "+s.instances+s.prunable()+among(4, keys)+" RETURNING saga_key", append([]any{idleBefore}, asArgs(keys)...)...)
	for _, table := range []string{s.messages, s.history} {
		if err == nil && len(keys) > 0 {
			_, err = s.exec(ctx, "DELETE FROM "+table+ours+among(3, keys), asArgs(keys)...)
		}
	}
	return len(keys), err
}

func among(from int, keys []string) string {
	return " AND saga_key IN (" + placeholders(from, len(keys)) + ")"
}

func asArgs(keys []string) []any {
	args := make([]any, len(keys))
	for i, key := range keys {
		args[i] = key
	}
	return args
}
