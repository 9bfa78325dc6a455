package store

import (
	"context"
	"errors"
	"strings"
)

// A Sender has at most one call in flight. Redis keeps the verdicts of its last
// call, so that a repeat reports what really happened.
type Sender struct {
	Shard    Shard // any shard in the hash slot of the sender's calls
	Name     string
	Sequence int64 // raised for each new call, and kept for a repeat
}

// A Refusal is why a unit was not applied.
type Refusal string

// The refusals.
const (
	Gone        Refusal = "gone"    // an entry was settled or recovered before
	Full        Refusal = "full"    // the detail is the subscription
	Backlog     Refusal = "backlog" // the detail is the target whose outbox is long
	OutOfMemory Refusal = "memory"
	Late        Refusal = "late"
	Skipped     Refusal = "skipped" // an earlier unit of its chain was refused
)

// A Verdict refuses one unit of a call.
type Verdict struct {
	Unit    int
	Refusal Refusal
	Detail  string
}

// An Outcome is what became of a call. If it is late or has stale shards,
// nothing was written. Otherwise each unit without a verdict was applied.
type Outcome struct {
	Late     bool
	Stale    []Shard
	Verdicts []Verdict
	Outboxed []Outboxed
}

// Outboxed names an outbox that a call wrote to.
type Outboxed struct {
	Shard  Shard
	Target string
}

var errBroken = errors.New("a script failed half-way")

// Commit applies a call, unless Redis's clock has passed the deadline.
func (s *Store) Commit(ctx context.Context, from Sender, deadline int64, c *Call) (Outcome, error) {
	r, err := s.run(ctx, commitScript, true, c.arguments("EVALSHA", commitScript.sha, 2,
		string(from.Shard)+":sender:"+from.Name, string(from.Shard)+":guard", from.Sequence, deadline))
	if err != nil {
		return Outcome{}, err
	}
	var out Outcome
	status := r.text()
	s.observe(r)
	switch status {
	case "late":
		out.Late = true
	case "broken":
		return out, &CallError{Err: errBroken}
	case "stale":
		for r.more() {
			out.Stale = append(out.Stale, Shard(r.text()))
		}
	default:
		for line := range strings.Lines(r.text()) {
			unit, rest, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
			refusal, detail, _ := strings.Cut(rest, " ")
			out.Verdicts = append(out.Verdicts, Verdict{int(number(unit)), Refusal(refusal), detail})
		}
		for list := r.list(); list.more(); {
			out.Outboxed = append(out.Outboxed, Outboxed{Shard(list.text()), list.text()})
		}
	}
	return out, nil
}
