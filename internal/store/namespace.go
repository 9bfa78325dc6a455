package store

import (
	"context"
	"fmt"
	"slices"
	"time"
)

// A Heartbeat is the answer to Register.
type Heartbeat struct {
	Now    int64 // the server's time
	Format int   // the oldest that can read the namespace
	// Declared says that an activation has declared a schedule in the namespace.
	Declared bool
	Retain   time.Duration // the namespace's default for clients that have none
	Orphans  []string      // temporary destinations of clients that have died
}

// Register renews a client's presence and its temporary destinations. An empty
// presence ends it. Up to sweepUntil, it looks for orphans. It refuses a
// namespace that this release cannot read. The listeners become Sightings.
func (s *Store) Register(
	ctx context.Context, client, presence string, lease time.Duration, sweepUntil int64, temporary []string, listeners ...Listener,
) (Heartbeat, error) {
	r, err := s.runNoWait(ctx, registerScript, s.Root(), registerArgs{
		Format: Format, Client: client, Presence: presence, Lease: lease, SweepUntil: sweepUntil,
		Listeners: encodeListeners(listeners), Temporary: temporary,
	})
	if err != nil {
		return Heartbeat{}, err
	}
	beat := Heartbeat{Now: s.observe(r), Format: int(r.int()), Declared: r.int() == 1, Retain: time.Duration(r.int()) * time.Millisecond, Orphans: r.texts()}
	if err := r.end(); err != nil {
		return Heartbeat{}, err
	}
	if beat.Format > Format {
		return Heartbeat{}, fmt.Errorf("the namespace %q needs storage format %d and this release has format %d: upgrade Eilbote, or use another namespace",
			s.namespace, beat.Format, Format)
	}
	return beat, nil
}

// RaiseFormat makes Format the oldest that can read the namespace. If a live client is older,
// it changes nothing and returns that client's presence. The presence of any other must be
// JSON whose first field is "format".
func (s *Store) RaiseFormat(ctx context.Context) (older string, raised bool, err error) {
	r, err := s.runAndWait(ctx, raiseScript, s.Root(), raiseArgs{Format: Format})
	if err != nil {
		return "", false, err
	}
	if r.status == "taken" {
		older = r.text()
	}
	return older, r.status == "ok", r.end()
}

// List adds a destination to the namespace's directory.
func (s *Store) List(ctx context.Context, name string) error {
	return statusOnly(s.runNoWait(ctx, directoryScript, s.Root(), directoryArgs{Step: "add", Name: name}))
}

// Unlist removes a destination from the directory.
func (s *Store) Unlist(ctx context.Context, name string) error {
	return statusOnly(s.runNoWait(ctx, directoryScript, s.Root(), directoryArgs{Step: "remove", Name: name}))
}

// Names returns the directory, sorted.
func (s *Store) Names(ctx context.Context) ([]string, error) {
	var names []string
	for cursor := "0"; ; {
		r, err := s.runNoWait(ctx, directoryScript, s.Root(), directoryArgs{Step: "names", Cursor: cursor})
		if err != nil {
			return nil, err
		}
		names = append(names, r.texts()...)
		cursor = r.text()
		if err := r.end(); err != nil {
			return nil, err
		}
		if cursor == "0" {
			slices.Sort(names)
			return slices.Compact(names), nil
		}
	}
}

// Presences returns what each live client last registered.
func (s *Store) Presences(ctx context.Context) ([]string, error) {
	r, err := s.runNoWait(ctx, directoryScript, s.Root(), directoryArgs{Step: "clients"})
	if err != nil {
		return nil, err
	}
	return r.texts(), r.end()
}

// CountEnded counts messages that were dropped because their destination or
// subscription had ended.
func (s *Store) CountEnded(ctx context.Context, n int64) error {
	return statusOnly(s.runNoWait(ctx, directoryScript, s.Root(), directoryArgs{Step: "count", Name: "ended", Count: n}))
}

// Dropped returns the namespace's own drop counters.
func (s *Store) Dropped(ctx context.Context) (map[string]int64, error) {
	r, err := s.runNoWait(ctx, directoryScript, s.Root(), directoryArgs{Step: "totals"})
	if err != nil {
		return nil, err
	}
	return dropped(r.hash()), r.end()
}
