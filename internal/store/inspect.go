package store

import (
	"context"
	"strconv"
	"strings"
	"time"
)

// A MailboxReport is the state of one mailbox.
type MailboxReport struct {
	Subscription string
	Ready        int64
	Leased       int64
	Scheduled    int64 // delayed or backing off
	Behind       int64 // waiting behind the head of their group, or for it to be resumed
	Parked       int64 // groups that wait for their rate or are paused, and have a message
	Held         int64 // groups that a death holds
	Ruled        int64 // groups that an operator has paused or limited
	Backfill     int64 // messages in the journal that its backfill has yet to go through
	BackfillLag  int64 // their age or size, in percent of what is retained; at 100, trimming takes them
	Gap          int64 // messages that were trimmed from the journal before its backfill reached them
	Bytes        int64
	In, Out      int64         // messages that ever came and went
	Oldest       time.Duration // for which a message has been ready
	Due          int64         // no scheduled message is due before this; 0 if there is none
	Overdue      bool          // upkeep has entries to promote or expire
	Lanes        []string
	Paused       bool
	Limits       Limits  // in force
	Controls     Control // all that an operator has set
	Overridden   bool    // an operator set a limit
	Dropped      map[string]int64
	Consumers    map[string]string // labels by name
	Outdated     []string          // the labels of consumers of the first release
}

// An Inspection is the state of a shard. It is the zero value if the shard does not exist.
type Inspection struct {
	Exists bool
	Description
	Mailboxes []MailboxReport
	Outbox    []OutboxBacklog // only with all mailboxes
}

// Inspect reports on all mailboxes of a shard, or on the one given.
func (s *Store) Inspect(ctx context.Context, m Mailbox, all bool) (Description, []MailboxReport, error) {
	r, err := s.runNoWait(ctx, inspectScript, m.Shard, inspectArgs{All: all, Subscription: m.Subscription, Members: true})
	if err != nil {
		return Description{}, nil, err
	}
	found, err := s.readInspection(r)
	if err == nil && !found.Exists {
		err = ErrGone
	}
	return found.Description, found.Mailboxes, err
}

// An Extent says how much InspectEach reads.
type Extent struct {
	AllMailboxes bool
	Consumers    bool // takes a command for each
}

// InspectEach is Inspect for many shards, in few round trips. With an error, it also
// returns those that it has read.
func (s *Store) InspectEach(ctx context.Context, mailboxes []Mailbox, e Extent) (map[Mailbox]Inspection, error) {
	commands := make([][]any, len(mailboxes))
	for i, m := range mailboxes {
		commands[i] = inspectScript.command(m.Shard, inspectArgs{All: e.AllMailboxes, Subscription: m.Subscription, Members: e.Consumers})
	}
	replies, failure := s.runEach(ctx, inspectScript, commands)
	read := make(map[Mailbox]Inspection, len(replies))
	for i, r := range replies {
		if r == nil {
			continue
		}
		found, err := s.readInspection(r)
		if err != nil {
			return read, err
		}
		read[mailboxes[i]] = found
	}
	return read, failure
}

func (s *Store) readInspection(r *reply) (Inspection, error) {
	now, hash, timers := s.observe(r), r.hash(), r.int()
	journalBytes, journaled := r.int(), r.int()
	found := Inspection{Exists: true}
	for list := r.list(); list.more(); {
		found.Mailboxes = append(found.Mailboxes, readReport(list.list(), now, journaled))
	}
	found.Outbox = readBacklogs(r.list())
	if err := r.end(); err != nil || hash["kind"] == "" {
		return Inspection{}, err
	}
	found.Description = describe(hash)
	found.Timers, found.JournalBytes = timers, journalBytes
	return found, nil
}

// readReport takes the number of messages that the shard's journal has ever had.
func readReport(r *reply, now, journaled int64) MailboxReport {
	m := MailboxReport{Subscription: r.text(), Ready: r.int(), Leased: r.int(), Behind: r.int(), Scheduled: r.int(), Parked: r.int(), Held: r.int()}
	m.Behind, m.BackfillLag = m.Behind-m.Scheduled, r.int()
	for _, id := range r.texts() {
		ms, _, _ := strings.Cut(id, "-")
		m.Oldest = max(m.Oldest, time.Duration(now-number(ms))*time.Millisecond)
	}
	state := r.hash()
	m.Bytes, m.In, m.Out = number(state["bytes"]), number(state["in"]), number(state["out"])
	m.Due, m.Gap = number(state["due"]), number(state["gap"])
	if f := strings.Fields(state["backfill"]); len(f) == 4 {
		m.Backfill = journaled - number(f[1])
	}
	for _, at := range []int64{m.Due, number(state["expiry"])} {
		m.Overdue = m.Overdue || (at > 0 && at < now)
	}
	m.Lanes, m.Dropped = strings.Fields(state["lanes"]), dropped(state)
	m.Paused, m.Overridden = state["paused"] != "", state["opLimit"] != "" || state["opRate"] != ""
	for _, field := range []string{"paused", "opLimit", "opRate", "opPer"} {
		if state[field] != "" {
			m.Controls = append(m.Controls, field, state[field])
		}
	}
	m.Limits = Limits{Concurrency: int(number(state["limit"])), Rate: int(number(state["rate"])), Per: millis(state["per"])}
	if f := strings.Fields(state["grouping"]); len(f) == 3 {
		m.Limits.EachGroup, m.Ruled = Rate{Limit: int(number(f[0])), Per: millis(f[1])}, number(f[2])
	}
	m.Consumers = map[string]string{}
	for member, terms := range r.hash() {
		consumer, _, _ := strings.Cut(member, ".")
		f := strings.SplitN(terms, " ", 5)
		if len(f) < 5 {
			continue
		}
		label := f[4]
		if strings.HasPrefix(label, "g=") {
			_, label, _ = strings.Cut(label, " ")
		}
		m.Consumers[consumer] = label
		if !strings.HasSuffix(member, formatSuffix) {
			m.Outdated = append(m.Outdated, label)
		}
	}
	r.endList()
	return m
}

// A Listed entry is one that Page found.
type Listed struct {
	Entry
	Leased bool
	Due    int64 // if it is scheduled
}

// Page returns the next entries of a lane, or of Aside. The cursor is empty for the
// first page, and next is empty after the last.
func (s *Store) Page(ctx context.Context, m Mailbox, lane, cursor string, leased bool) (page []Listed, next string, err error) {
	r, err := s.runNoWait(ctx, pageScript, m.Shard, pageArgs{Subscription: m.Subscription, Lane: lane, Cursor: cursor, WithLeased: leased})
	if err != nil {
		return nil, "", err
	}
	next = r.text()
	for list := r.list(); list.more(); {
		entry, note := newEntry(lane, list.text(), list.text(), list.text()), list.text()
		page = append(page, Listed{Entry: entry, Leased: note == "leased", Due: number(note)})
	}
	return page, next, r.end()
}

// Purge removes some entries that are not leased. It returns 0 if there are none.
func (s *Store) Purge(ctx context.Context, m Mailbox) (int64, error) {
	r, err := s.runAndWait(ctx, purgeScript, m.Shard, purgeArgs{Subscription: m.Subscription})
	if err != nil {
		return 0, err
	}
	return r.int(), r.end()
}

// A Control is a change that an operator makes to a mailbox.
type Control []string

// Pause stops or resumes deliveries.
func Pause(paused bool) Control {
	if paused {
		return Control{"paused", "1"}
	}
	return Control{"paused", ""}
}

// SetConcurrency overrides the consumers' global concurrency.
func SetConcurrency(n int) Control { return Control{"opLimit", strconv.Itoa(n)} }

// SetRate overrides the consumers' rate.
func SetRate(n int, per time.Duration) Control {
	return Control{"opRate", strconv.Itoa(n), "opPer", strconv.FormatInt(per.Milliseconds(), 10)}
}

// ResetLimits lets the consumers' limits count again.
func ResetLimits() Control { return Control{"opLimit", "", "opRate", "", "opPer", ""} }

// ForgetGap makes a mailbox's Gap 0.
func ForgetGap() Control { return Control{"gap", ""} }

// Apply makes the change. It fails with ErrGone.
func (s *Store) Apply(ctx context.Context, m Mailbox, c Control) error {
	return statusOnly(s.runAndWait(ctx, controlScript, m.Shard, controlArgs{Subscription: m.Subscription, Fields: c}))
}
