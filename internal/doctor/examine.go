package doctor

import (
	"context"
	"errors"

	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/internal/admin"
	"github.com/eilbote/eilbote/message"
)

// The bounds of what is read in one mailbox.
const (
	sampleSize  = 5000
	sampleBytes = 32 << 20
)

// Examine looks at every broker of a client and returns its findings, the most urgent first. It
// reads messages only where the figures cast suspicion, and at most 5,000 or 32 MiB in a mailbox.
// It reads every schedule and every rule of a group, but no other timer. To poll, use a Monitor.
func Examine(ctx context.Context, c *admin.Admin) ([]Finding, error) {
	s, err := Glance(ctx, c)
	if err != nil {
		return nil, err
	}
	var inside []Finding
	for _, status := range s.Statuses {
		found, _, err := s.lookInto(ctx, c, status)
		if err != nil {
			return nil, err
		}
		inside = append(inside, found...)
	}
	return s.withFigures(inside), nil
}

// Glance returns a snapshot of the figures alone: it reads nothing that a destination holds.
func Glance(ctx context.Context, c *admin.Admin) (s Snapshot, err error) {
	if s.Servers, err = c.Servers(ctx); err != nil {
		return s, err
	}
	if s.Statuses, err = c.Statuses(ctx); err != nil {
		return s, err
	}
	if s.Presences, err = c.Presences(ctx); err != nil {
		return s, err
	}
	dmq, err := c.Status(ctx, message.DMQ)
	if err != nil && !errors.Is(err, broker.ErrNotFound) {
		return s, err
	}
	s.Now, s.DMQ = c.Now(), dmq.Destination
	return s, nil
}

// An effort is how much a look has read.
type effort struct{ calls, entries, messages, bytes int64 }

// lookInto reads what a destination's figures give reason to, and returns the findings in that.
func (s Snapshot) lookInto(ctx context.Context, c *admin.Admin, status admin.Status) ([]Finding, effort, error) {
	s.Samples, s.Restraints, s.Schedules = map[Mailbox][]*admin.Stored{}, map[Mailbox]admin.Restraints{}, map[message.Destination][]admin.Timer{}
	var e effort
	if err := s.read(ctx, c, status, &e); err != nil && !errors.Is(err, broker.ErrNotFound) { // unless it ended meanwhile
		return nil, e, err
	}
	return s.inContents(status), e, nil
}

func (s Snapshot) read(ctx context.Context, c *admin.Admin, status admin.Status, e *effort) (err error) {
	d, partitions := status.Destination, int64(status.Partitions)
	if status.Timers > 0 {
		e.calls += 1 + partitions
		if s.Schedules[d], err = schedules(ctx, c, d, e); err != nil {
			return err
		}
	}
	for _, report := range status.Mailboxes {
		m := s.mailbox(status, report)
		if rules := report.Held + report.Ruled; rules > 0 {
			e.calls, e.entries = e.calls+4*partitions, e.entries+rules+report.Parked
		}
		if s.Restraints[m.name()], err = c.Restraints(ctx, d, report); err != nil && !errors.Is(err, broker.ErrNotFound) {
			return err
		}
		if m.needsSample() {
			e.calls += 4 * partitions
			if s.Samples[m.name()], err = sample(ctx, c, m.name(), e); err != nil {
				return err
			}
		}
	}
	return nil
}

func (m mailbox) needsSample() bool { return m.mayHaveBlockedGroup() || len(m.selectors()) > 0 }

func sample(ctx context.Context, c *admin.Admin, m Mailbox, e *effort) (found []*admin.Stored, err error) {
	var size int64
	for s, err := range c.Browse(ctx, m.Destination, m.Subscription, "", true) {
		if errors.Is(err, broker.ErrNotFound) {
			break // it ended meanwhile
		} else if err != nil {
			return nil, err
		}
		bare := &message.Message{Header: s.Header, Properties: s.Properties}
		found = append(found, &admin.Stored{Message: bare, State: s.State, Due: s.Due, Attempts: s.Attempts})
		size += int64(len(s.Body))
		if len(found) == sampleSize || size >= sampleBytes {
			break
		}
	}
	e.messages, e.bytes = e.messages+int64(len(found)), e.bytes+size
	return found, nil
}
