package sagastore

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
)

// An Instance is a row of eilbote_sagas. One that has not started only gives parked messages, or
// the death of its first step, something to lock.
type Instance struct {
	Key     string
	State   []byte // nil until it has started
	Version int
	Outcome string
	Progress
	Events           int64 // how many its history has
	Started, Changed int64
	IdleSince        int64 // when it ended, or was created if it has not started; 0 while it runs
}

// Progress is what a step needs to know without a further query.
type Progress struct {
	Timers  map[string]Timer `json:"timers,omitempty"`
	Pending map[string]int   `json:"pending,omitempty"` // Asks, by name
	Parked  int              `json:"parked,omitempty"`
	Dead    int              `json:"dead,omitempty"` // messages whose steps have died
}

// A Timer runs its step only for the message with this ID.
type Timer struct {
	ID  string `json:"id"`
	Due int64  `json:"due"`
}

// firstTimer returns the timer that is due first, or zeros.
func (p *Progress) firstTimer() (name string, due int64) {
	for candidate, t := range p.Timers {
		if due == 0 || t.Due < due || (t.Due == due && candidate < name) {
			name, due = candidate, t.Due
		}
	}
	return name, due
}

// HasStarted reports whether the instance's first step has run.
func (i *Instance) HasStarted() bool { return i.State != nil }

const instanceColumns = "saga_key, state, version, outcome, progress, events, started_at, changed_at, coalesce(idle_since, 0)"

// scanInstance reads instanceColumns, and any columns after them into more.
func scanInstance(rows *sql.Rows, more ...any) (*Instance, error) {
	i := new(Instance)
	var progress []byte
	fields := []any{&i.Key, &i.State, &i.Version, &i.Outcome, &progress, &i.Events, &i.Started, &i.Changed, &i.IdleSince}
	if err := rows.Scan(append(fields, more...)...); err != nil {
		return nil, err
	}
	if err := json.Unmarshal(progress, &i.Progress); err != nil {
		return nil, fmt.Errorf("the column progress of the instance %q: %w", i.Key, err)
	}
	return i, nil
}

func (s *Store) read(ctx context.Context, key, lock string) (*Instance, error) {
	scan := func(rows *sql.Rows) (*Instance, error) { return scanInstance(rows) }
	return first(query(ctx, s, scan, "SELECT "+instanceColumns+" FROM "+s.instances+ours+" AND saga_key = $3"+lock, key))
}

// Get returns nil if there is no row.
func (s *Store) Get(ctx context.Context, key string) (*Instance, error) { return s.read(ctx, key, "") }

// Lock is Get, and keeps other transactions from the instance until this one ends.
func (s *Store) Lock(ctx context.Context, key string) (*Instance, error) {
	return s.read(ctx, key, s.forUpdate)
}

// Create is Lock, but makes a row if there is none. Save must follow. Only that writes idle_since, so
// that a start without a timer changes no index.
func (s *Store) Create(ctx context.Context, key string, now int64) (*Instance, error) {
	for {
		created, err := s.exec(ctx,
			"INSERT INTO "+s.instances+" (app, saga, saga_key, changed_at) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING", key, now)
		if err != nil || created > 0 {
			return &Instance{Key: key, Changed: now, IdleSince: now}, err
		}
		if i, err := s.Lock(ctx, key); i != nil || err != nil { // or else it was pruned just now
			return i, err
		}
	}
}

// An Event is a row of eilbote_saga_history.
type Event struct {
	Time                    int64
	Step, Result, MessageID string
}

// Save writes an instance that this transaction has locked, and adds an event to its history. The
// transaction may not see either.
func (s *Store) Save(ctx context.Context, i *Instance, e Event) error {
	i.Events++
	progress, _ := json.Marshal(i.Progress) // it has no type that could fail
	_, due := i.firstTimer()
	state := sql.NullString{String: string(i.State), Valid: i.HasStarted()}
	err := s.execByCommit(ctx, "UPDATE "+s.instances+" SET state = $4, version = $5, outcome = $6, progress = $7, events = $8, "+
		"started_at = $9, changed_at = $10, idle_since = $11, due_at = $12"+ours+" AND saga_key = $3",
		i.Key, state, i.Version, i.Outcome, string(progress), i.Events, i.Started, i.Changed, orNull(i.IdleSince), orNull(due))
	if err != nil {
		return err
	}
	return s.execByCommit(ctx, "INSERT INTO "+s.history+" (app, saga, saga_key, event, happened_at, step, result, message_id) VALUES ("+placeholders(1, 8)+")",
		i.Key, i.Events, e.Time, asText(e.Step), e.Result, e.MessageID)
}

// History returns the last events of an instance, the oldest first.
func (s *Store) History(ctx context.Context, i *Instance, most int64) ([]Event, error) {
	scan := func(rows *sql.Rows) (e Event, err error) {
		err = rows.Scan(&e.Time, &e.Step, &e.Result, &e.MessageID)
		return e, err
	}
	return query(ctx, s, scan, "SELECT happened_at, step, result, message_id FROM "+s.history+ours+" AND saga_key = $3 AND event > $4 ORDER BY event",
		i.Key, i.Events-most)
}

// Results returns what has become of a message, each time that it came to an instance.
func (s *Store) Results(ctx context.Context, key, messageID string) ([]string, error) {
	return query(ctx, s, scanText, "SELECT result FROM "+s.history+ours+" AND saga_key = $3 AND message_id = $4", key, messageID)
}
