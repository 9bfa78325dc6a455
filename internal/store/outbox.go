package store

import (
	"context"
	"strings"
	"time"
)

// DeadTarget is the outbox target of expired and evicted messages that are to
// go to their destination's dead queue.
const DeadTarget = "dead"

// A Record is a message in an outbox.
type Record struct {
	Position string
	Data     string
	Death    *Death // only for DeadTarget
}

// TimerPosition starts the position of a record that a relay of the first release does
// not see: a timer, a cancel, or what has to keep its place behind one.
const TimerPosition = "t"

// A Death is why a script dropped a message.
type Death struct {
	Reason       string
	Deliveries   int
	Subscription string
}

// An OutboxBacklog is what an outbox holds for one target.
type OutboxBacklog struct {
	Target string
	Length int64
	Oldest time.Time
}

// Backlogs lists a shard's outbox.
func (s *Store) Backlogs(ctx context.Context, shard Shard) ([]OutboxBacklog, error) {
	r, err := s.runNoWait(ctx, outboxScript, shard, outboxArgs{Step: "list"})
	if err != nil {
		return nil, err
	}
	return readBacklogs(r.list()), r.end()
}

func readBacklogs(list *reply) (backlogs []OutboxBacklog) {
	for list.more() {
		b := OutboxBacklog{Target: list.text(), Length: list.int()}
		_, micros, _ := strings.Cut(list.text(), "-")
		b.Oldest = time.UnixMicro(number(micros))
		backlogs = append(backlogs, b)
	}
	return backlogs
}

// ReadOutbox returns the first records for a target.
func (s *Store) ReadOutbox(ctx context.Context, shard Shard, target string) ([]Record, error) {
	r, err := s.runAndWait(ctx, outboxScript, shard, outboxArgs{Step: "read", Target: target})
	if err != nil {
		return nil, err
	}
	var records []Record
	for list := r.list(); list.more(); {
		record := Record{Position: list.text(), Data: list.text()}
		if f := strings.Split(list.text(), " "); len(f) == 3 {
			record.Death = &Death{Reason: f[0], Deliveries: int(number(f[1])), Subscription: f[2]}
		}
		records = append(records, record)
	}
	return records, r.end()
}

// DeleteFromOutbox deletes up to 1,000 records.
func (s *Store) DeleteFromOutbox(ctx context.Context, shard Shard, target string, positions []string) error {
	_, err := s.outboxPositions(ctx, shard, outboxArgs{Step: "delete", Target: target, Positions: positions})
	return err
}

// StillInOutbox returns those of the positions that hold a record.
func (s *Store) StillInOutbox(ctx context.Context, shard Shard, target string, positions []string) ([]string, error) {
	return s.outboxPositions(ctx, shard, outboxArgs{Step: "has", Target: target, Positions: positions})
}

func (s *Store) outboxPositions(ctx context.Context, shard Shard, args outboxArgs) ([]string, error) {
	r, err := s.runAndWait(ctx, outboxScript, shard, args)
	if err != nil {
		return nil, err
	}
	return r.texts(), r.end()
}

// ConfirmMarkers says that the records behind the markers are deleted, so that the
// markers expire after the grace period. If prefix is not empty, it returns the
// unconfirmed markers that start with it.
func (s *Store) ConfirmMarkers(ctx context.Context, shard Shard, grace time.Duration, markers []string, prefix string) ([]string, error) {
	r, err := s.runNoWait(ctx, markersScript, shard, markersArgs{Grace: grace, Prefix: prefix, Markers: markers})
	if err != nil {
		return nil, err
	}
	return r.texts(), r.end()
}
