package admin

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/eilbote/eilbote/internal/store"
	"github.com/eilbote/eilbote/message"
)

// A Search is one step through the messages of a mailbox, in any state. Its zero value
// takes them all in one step.
type Search struct {
	// Selector may be nil. For a dead message it also sees the pattern and the values of its Cause.
	Selector *message.Selector
	// Keep, if set, leaves out the messages for which it reports false.
	Keep func(*Stored) bool
	// From is where the step before has stopped.
	From Cursor
	// Within, if set, leaves out all that the search which returned it had not read, and so
	// whatever has arrived since.
	Within Cursor
	// Limit, if set, ends the step before a match that would exceed it. Scheduled messages
	// and those behind a group come in whole pages, so they can overshoot by one page.
	Limit int
	// Until, if set, ends the step once this machine's clock has passed it and something was read.
	Until time.Time
}

// A Step says how far a Search has come.
type Step struct {
	Read   int    // messages, whether or not they match
	Cursor Cursor // for the From of the next step, or the Within of another search
	Done   bool   // the mailbox has no more
}

// Search calls visit with each match of one step. It removes nothing and is no snapshot: over
// all steps, a message that stays in its place comes once, or in rare cases twice if it is
// scheduled or behind a group. It fails with ErrBadCursor or ErrNotFound.
func (a *Admin) Search(ctx context.Context, d message.Destination, subscription string, search Search, visit func(*Stored)) (Step, error) {
	return a.search(ctx, d, subscription, search, func(s *Stored) bool {
		visit(s)
		return true
	})
}

func (a *Admin) search(ctx context.Context, d message.Destination, subscription string, search Search, yield func(*Stored) bool) (Step, error) {
	m, err := a.find(ctx, d, subscription)
	if err != nil {
		return Step{}, err
	}
	return m.search(ctx, search, true, yield)
}

// search takes only the ready messages unless all is set. It also ends when yield returns false.
func (m mailbox) search(ctx context.Context, search Search, all bool, yield func(*Stored) bool) (Step, error) {
	from, err := search.From.trail()
	if err != nil {
		return Step{}, err
	}
	within, err := search.Within.trail()
	if err != nil {
		return Step{}, err
	}
	s := scan{Search: search, trail: from, mailbox: m, all: all, ends: within.newest, matches: matcher(search.Selector), yield: yield}
	done, err := s.readMailbox(ctx)
	return Step{Read: s.read, Cursor: s.cursor(), Done: done}, err
}

// A scan is a Search under way. Its methods report whether they reached the end of what they read.
type scan struct {
	Search
	trail
	mailbox mailbox
	all     bool
	ends    map[laneID]string // of Within
	matches func(*Stored) bool
	yield   func(*Stored) bool

	read, found int
}

func (s *scan) readMailbox(ctx context.Context) (bool, error) {
	for partition := s.at.lane.partition; partition < len(s.mailbox.parts); partition++ {
		lanes, err := s.lanes(ctx, s.mailbox.parts[partition])
		if err != nil {
			return false, err
		}
		if partition == s.at.lane.partition {
			lanes = lanes[max(0, slices.Index(lanes, s.at.lane.name)):]
		}
		for _, name := range lanes {
			if lane := (laneID{partition, name}); lane != s.at.lane {
				s.at = place{lane: lane}
			}
			if done, err := s.readLane(ctx); !done {
				return false, err
			}
		}
	}
	return true, nil
}

// lanes returns those to read, in the order of delivery.
func (s *scan) lanes(ctx context.Context, part store.Mailbox) ([]string, error) {
	_, reports, err := s.mailbox.target.Broker.Store.Inspect(ctx, part, false)
	switch {
	case errors.Is(err, store.ErrGone):
		return nil, nil
	case err != nil || len(reports) == 0:
		return nil, err
	case s.all:
		return append(reports[0].Lanes, store.Aside), nil
	default:
		return reports[0].Lanes, nil
	}
}

// readLane goes on from s.at. Only an empty cursor from Redis ends a lane, for a page may have any length.
func (s *scan) readLane(ctx context.Context) (bool, error) {
	if s.Within != "" && s.ends[s.at.lane] == "" {
		return true, nil
	}
	take := s.takeFromLane
	if s.at.lane.name == store.Aside {
		seen := map[string]bool{}
		take = func(page []store.Listed) bool { return s.takeFromAside(page, seen) }
	}
	for s.read == 0 || s.Until.IsZero() || time.Now().Before(s.Until) {
		page, next, err := s.mailbox.target.Broker.Store.Page(ctx, s.part(), s.at.lane.name, s.at.after, s.all)
		if err != nil && !errors.Is(err, store.ErrGone) {
			return false, err
		}
		if !take(page) {
			return false, nil
		}
		if next == "" || (s.at.lane.name != store.Aside && s.isLate(next)) {
			return true, nil
		}
		s.at.after = next
	}
	return false, nil
}

func (s *scan) takeFromLane(page []store.Listed) bool {
	for _, e := range page {
		if s.isLate(e.ID) {
			break
		}
		match := s.match(e)
		if match != nil && s.isFull() {
			return false
		}
		s.at.after = e.ID
		if !s.take(e, match) {
			return false
		}
	}
	return true
}

// takeFromAside takes a page whole or not at all: the entries aside are in a hash, whose
// scan has no order, can go on only between pages, and may repeat itself.
func (s *scan) takeFromAside(page []store.Listed, seen map[string]bool) bool {
	if len(page) > 0 && s.isFull() {
		return false
	}
	for _, e := range page {
		if seen[e.ID] || s.isLate(e.ID) {
			continue
		}
		if !s.mailbox.mayRepeat {
			seen[e.ID] = true
		}
		if !s.take(e, s.match(e)) {
			return false
		}
	}
	return true
}

// match returns the entry's message if it is wanted, and else nil.
func (s *scan) match(e store.Listed) *Stored {
	t := s.mailbox.target
	if e.Expires != 0 && e.Expires < t.Broker.Store.Clock.Millis() && !e.Leased {
		return nil
	}
	stored := newStored(t, s.part(), e)
	stored.place = s.at
	if (!s.all && stored.State != Ready) || (s.Keep != nil && !s.Keep(stored)) || !s.matches(stored) {
		return nil
	}
	return stored
}

// take notes that an entry was read, and hands on its match, if any.
func (s *scan) take(e store.Listed, match *Stored) bool {
	s.read++
	if isNewer(e.ID, s.newest[s.at.lane]) {
		s.newest[s.at.lane] = e.ID
	}
	if match == nil {
		return true
	}
	s.found++
	return s.yield(match)
}

func (s *scan) part() store.Mailbox   { return s.mailbox.parts[s.at.lane.partition] }
func (s *scan) isFull() bool          { return s.Limit > 0 && s.found >= s.Limit }
func (s *scan) isLate(id string) bool { return s.Within != "" && isNewer(id, s.ends[s.at.lane]) }
