package doctor

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/eilbote/eilbote/internal/admin"
	"github.com/eilbote/eilbote/message"
)

const (
	// restFactor is how many times as long as it has kept Redis busy a Monitor leaves it alone.
	restFactor = 100
	// mostAtOnce is the cost after which one call looks into no further destination.
	mostAtOnce = 40 * time.Millisecond
)

// cost estimates how long Redis works for an effort. The time on our own clock would mostly be that
// of the network.
func (e effort) cost() time.Duration {
	return time.Duration(100*e.calls+3*e.entries+8*e.messages+e.bytes/256) * time.Microsecond
}

// A Monitor is Examine for a caller that polls. Findings that come from the figures are always
// fresh. Those that come from a destination's timers, rules or messages are kept, and it looks for
// them again only as often as takes about 1% of Redis's time, over all destinations and callers.
//
// Its zero value is ready, and it is safe for concurrent use.
type Monitor struct {
	mu    sync.Mutex
	looks map[message.Destination]look
}

// A look is the last one into a destination. Without a time, it is due before any other.
type look struct {
	at       time.Time
	cost     time.Duration
	signs    signs
	findings []Finding
}

// signs are the figures of a destination that give reason to look into it.
type signs struct {
	timers, consumed     bool
	held, ruled, sampled int64
}

func (s Snapshot) signs(status admin.Status) signs {
	all := signs{timers: status.Timers > 0}
	for _, report := range status.Mailboxes {
		all.held, all.ruled = all.held+report.Held, all.ruled+report.Ruled
		all.consumed = all.consumed || len(report.Consumers) > 0
		if s.mailbox(status, report).needsSample() {
			all.sampled++
		}
	}
	return all
}

func (s signs) needReading() bool { return s.timers || s.held+s.ruled+s.sampled > 0 }

// due gives each of so many destinations an equal share of the time, and all of it to one whose
// signs have changed.
func (l look) due(now signs, among int) time.Time {
	if now != l.signs {
		among = 1
	}
	return l.at.Add(l.cost * restFactor * time.Duration(among))
}

// Forget has the next call look into a destination first. Call it after a change to one.
func (m *Monitor) Forget(d message.Destination) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if l, known := m.looks[d]; known {
		m.looks[d] = look{findings: l.findings}
	}
}

// Examine returns the findings, the most urgent first, given a snapshot such as Glance returns.
// One of the kind Unexamined counts the destinations that it has not come to yet.
func (m *Monitor) Examine(ctx context.Context, c *admin.Admin, s Snapshot) ([]Finding, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.renew(ctx, c, s); err != nil {
		return nil, err
	}
	var inside []Finding
	var unexamined int64
	for _, status := range s.Statuses {
		l, known := m.looks[status.Destination]
		if !known {
			unexamined++
		}
		inside = append(inside, l.findings...)
	}
	if unexamined > 0 {
		inside = append(inside, Finding{
			Severity: Info, Kind: Unexamined, Broker: admin.DefaultBroker,
			Problem: "The timers, groups and messages of " + count(unexamined, "destination") + " have not been checked yet.",
			Fix:     "they are read a few at a time, to spare Redis; `eilbote doctor` checks all at once",
		})
	}
	return s.withFigures(inside), nil
}

// renew looks into the destinations that are due, the most overdue first.
func (m *Monitor) renew(ctx context.Context, c *admin.Admin, s Snapshot) error {
	type candidate struct {
		status admin.Status
		signs  signs
		last   look
	}
	var free, costly []candidate
	kept := make(map[message.Destination]look, len(s.Statuses))
	for _, status := range s.Statuses {
		last, known := m.looks[status.Destination]
		if !known {
			last.at = time.Unix(0, 0) // after those that were forgotten, and before the rest
		}
		next := candidate{status, s.signs(status), last}
		if !next.signs.needReading() {
			free = append(free, next)
			continue
		}
		costly = append(costly, next)
		if known {
			kept[status.Destination] = last
		}
	}
	m.looks = kept

	now := time.Now()
	due := func(d candidate) time.Time { return d.last.due(d.signs, len(costly)) }
	slices.SortStableFunc(costly, func(a, b candidate) int {
		return cmp.Or(due(a).Compare(due(b)), cmp.Compare(a.status.Timers, b.status.Timers))
	})
	var spent time.Duration
	for _, d := range slices.Concat(free, costly) {
		if d.signs.needReading() && (spent >= mostAtOnce || due(d).After(now)) {
			break
		}
		findings, effort, err := s.lookInto(ctx, c, d.status)
		if err != nil {
			return err
		}
		m.looks[d.status.Destination] = look{at: now, cost: effort.cost(), signs: d.signs, findings: findings}
		spent += effort.cost()
	}
	return nil
}
