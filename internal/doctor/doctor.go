// Package doctor explains what in a running system is stuck or at risk, and how
// to fix it. The command line and the console show its findings.
package doctor

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/eilbote/eilbote/internal/admin"
	"github.com/eilbote/eilbote/internal/connect"
	"github.com/eilbote/eilbote/message"
)

// A Severity says how urgent a finding is.
type Severity string

// The severities, the most urgent first.
const (
	Error   Severity = "error"   // messages wait or are refused until someone acts
	Warning Severity = "warning" // messages are at risk, slow or dead
	Info    Severity = "info"    // nothing waits yet
)

// A Kind is the cause of a finding.
type Kind string

// The kinds that are found in Redis. The alerts of live processes bring their own.
const (
	Server       Kind = "server"
	NoConsumer   Kind = "no-consumer"
	Paused       Kind = "paused"
	Limited      Kind = "limited"
	StandingBy   Kind = "standing-by"
	BlockedGroup Kind = "blocked-group"
	NoMatch      Kind = "no-match"
	Full         Kind = "full"
	StuckOutbox  Kind = "stuck-outbox"
	Dead         Kind = "dead-messages"

	HeldGroup        Kind = "held-group"
	PausedGroup      Kind = "paused-group"
	ThrottledGroup   Kind = "throttled-group"
	LateSchedule     Kind = "late-schedule"
	OrphanedSchedule Kind = "orphaned-schedule"
	PausedTimer      Kind = "paused-timer"
	UnfiredTimers    Kind = "unfired-timers"
	OldProcess       Kind = "old-process"
	BackfillGap      Kind = "backfill-gap"
	SlowBackfill     Kind = "slow-backfill"
	Unexamined       Kind = "unexamined" // only from a Monitor
)

// StuckSaga is the kind of an alert that has a remedy.
const StuckSaga Kind = "stuck-saga"

// A Finding is one problem and its fix. Both may quote users' text.
type Finding struct {
	Severity     Severity            `json:"severity"`
	Kind         Kind                `json:"kind"`
	Broker       string              `json:"broker"`
	Destination  message.Destination `json:"destination,omitzero"` // zero for a server or an app's outbox
	Subscription string              `json:"subscription,omitempty"`
	Problem      string              `json:"problem"`
	Fix          string              `json:"fix"`
	Remedy       Remedy              `json:"remedy,omitzero"`
}

// A Mailbox names a queue, or a subscription of a topic.
type Mailbox struct {
	Destination  message.Destination // as in its Status
	Subscription string
}

// A Snapshot is what findings are made from. Those that need a part that is
// missing are left out.
type Snapshot struct {
	Now       time.Time
	Servers   map[string]connect.Report // by broker
	Statuses  []admin.Status
	Presences []admin.Presence
	// DMQ is the default dead queue as its Status names it. Zero means message.DMQ.
	DMQ message.Destination
	// Samples hold the first messages of a mailbox, without their bodies. Blocked
	// groups, and messages that no selector on a queue matches, are found in them.
	Samples map[Mailbox][]*admin.Stored
	// Restraints name the groups of a mailbox that are paused or held.
	Restraints map[Mailbox]admin.Restraints
	// Schedules hold those of a destination's timers that may need attention, the soonest first.
	Schedules map[message.Destination][]admin.Timer
}

// Diagnose returns the findings in a snapshot, the most urgent first. It does no I/O.
func Diagnose(s Snapshot) []Finding {
	var inside []Finding
	for _, status := range s.Statuses {
		inside = append(inside, s.inContents(status)...)
	}
	return s.withFigures(inside)
}

// inContents returns the findings that come from a destination's timers, rules and messages.
func (s Snapshot) inContents(status admin.Status) []Finding {
	found := timers{s, status}.findings()
	for _, report := range status.Mailboxes {
		m := s.mailbox(status, report)
		found = slices.Concat(found, m.groups(), m.unmatched())
	}
	return found
}

// withFigures returns the findings that need only the figures, and those given, the most urgent first.
func (s Snapshot) withFigures(inside []Finding) []Finding {
	findings := []Finding{}
	for _, broker := range slices.Sorted(maps.Keys(s.Servers)) {
		for _, f := range s.Servers[broker].Findings {
			findings = append(findings, Finding{Severity: Warning, Kind: Server, Broker: broker, Problem: f.Problem, Fix: f.Fix})
		}
	}
	for _, status := range s.Statuses {
		findings = append(findings, unrouted(status)...)
		findings = append(findings, timers{s, status}.unfired()...)
		for _, report := range status.Mailboxes {
			findings = append(findings, s.mailbox(status, report).findings()...)
		}
	}
	findings = append(findings, slices.Concat(inside, s.outboxes(), s.alerts())...)
	order := []Severity{Error, Warning, Info}
	slices.SortStableFunc(findings, func(a, b Finding) int {
		return cmp.Compare(slices.Index(order, a.Severity), slices.Index(order, b.Severity))
	})
	return findings
}

// IsDeadQueue reports whether a queue is the DMQ or some destination's dead queue.
func (s Snapshot) IsDeadQueue(queue admin.Status) bool {
	if queue.Destination == cmp.Or(s.DMQ, message.DMQ) {
		return true
	}
	return slices.ContainsFunc(s.Statuses, func(source admin.Status) bool { return source.Dead != "" && names(source.Dead, source.Broker, queue) })
}

// Held counts all messages of a mailbox.
func Held(m admin.MailboxReport) int64 { return m.Ready + m.Leased + m.Scheduled + m.Behind }
