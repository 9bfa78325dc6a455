package admin

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/eilbote/eilbote/internal/store"
	"github.com/eilbote/eilbote/message"
)

// A GroupState says what a group waits for.
type GroupState string

// The states. A group that fits several has the first.
const (
	GroupHeld      GroupState = "held" // by the death of a message
	GroupPaused    GroupState = "paused"
	GroupInFlight  GroupState = "in-flight"
	GroupFailing   GroupState = "failing"   // its head has failed, and waits for the next attempt
	GroupThrottled GroupState = "throttled" // its head waits for the group's rate
	GroupReady     GroupState = "ready"
	GroupDelayed   GroupState = "delayed" // its head is postponed, or none of its messages is due
	GroupEmpty     GroupState = "empty"   // it only has a rate of its own
)

// GroupStates lists the states in that order.
var GroupStates = []GroupState{GroupHeld, GroupPaused, GroupInFlight, GroupFailing, GroupThrottled, GroupReady, GroupDelayed, GroupEmpty}

// A Group sums up the messages of a mailbox that have one group key.
type Group struct {
	Name string
	GroupRules
	State    GroupState
	Messages int64
	Oldest   time.Time // when the earliest of them was sent
	Head     string    // the ID of the one that is handled now or next, if that was seen
	Attempts int       // how many of the head have failed
	Until    time.Time // when the head is due, if it waits for a time
}

// IsDelayed reports whether the message still waits out the delay that it was sent with. Unlike
// other scheduled messages, it has no place in its group yet.
func (s *Stored) IsDelayed() bool {
	return s.State == Scheduled && !s.Parked && s.Attempts == 0 && !s.Due.After(s.DeliveryTime)
}

// add copies the strings that it keeps, because a header's share the memory of the whole entry.
func (g *Group) add(s *Stored) {
	g.Messages++
	if g.Oldest.IsZero() || s.Timestamp.Before(g.Oldest) {
		g.Oldest = s.Timestamp
	}
	state := GroupDelayed
	switch {
	case s.State == Behind:
		return
	case s.IsDelayed():
		if g.Head == "" && (g.Until.IsZero() || s.Due.Before(g.Until)) {
			g.State, g.Until = GroupDelayed, s.Due
		}
		return
	case s.State == InFlight:
		state = GroupInFlight
	case s.State == Ready:
		state = GroupReady
	case s.Attempts > 0:
		state = GroupFailing
	case s.Parked:
		state = GroupThrottled
	}
	g.State, g.Head, g.Attempts, g.Until = state, strings.Clone(s.ID), s.Attempts, s.Due
}

// Is reports whether the group is in a state. A held group may also be paused.
func (g *Group) Is(state GroupState) bool {
	return g.State == state || (state == GroupPaused && g.Paused)
}

// apply is told whether all messages have been added.
func (g *Group) apply(rules GroupRules, complete bool) {
	g.GroupRules = rules
	switch {
	case rules.HeldBy != "":
		g.State, g.Until = GroupHeld, time.Time{}
	case rules.Paused:
		g.State, g.Until = GroupPaused, time.Time{}
	case !complete && g.Head == "":
		g.State, g.Until = "", time.Time{}
	case g.Messages == 0:
		g.State = GroupEmpty
	case g.State == "": // its head has moved on during the scan
		g.State = GroupReady
	}
}

// Groups returns the groups of a mailbox that have messages or rules, the largest first. No index
// leads to them, so it reads every message, and tells progress the running count. Its memory grows
// only with the groups. It is no snapshot: while messages move, a count may be off.
func (a *Admin) Groups(ctx context.Context, d message.Destination, subscription string, progress func(int64)) ([]*Group, error) {
	return a.GroupsWhile(ctx, d, subscription, func(read int64) bool {
		if progress != nil {
			progress(read)
		}
		return true
	})
}

// GroupsWhile is Groups, but reads no further message once more has returned false for the running
// count. Then it still has every group with rules. One whose head it has not come to may have no State.
func (a *Admin) GroupsWhile(ctx context.Context, d message.Destination, subscription string, more func(int64) bool) ([]*Group, error) {
	m, err := a.find(ctx, d, subscription)
	if err != nil {
		return nil, err
	}
	var all []*Group
	byName := map[string]*Group{}
	group := func(name string) *Group {
		g := byName[name]
		if g == nil {
			g = &Group{Name: strings.Clone(name)}
			byName[g.Name], all = g, append(all, g)
		}
		return g
	}
	complete := true
	err = m.skim(ctx, func(read int64) { complete = more(read) }, func(s *Stored) bool {
		if s.Group != "" {
			group(s.Group).add(s)
		}
		return complete
	})
	if err != nil {
		return nil, err
	}
	rules, err := m.groupRules(ctx)
	if err != nil {
		return nil, err
	}
	for name := range rules {
		group(name)
	}
	for _, g := range all {
		g.apply(rules[g.Name], complete)
	}
	slices.SortFunc(all, func(x, y *Group) int {
		return cmp.Or(cmp.Compare(y.Messages, x.Messages), x.Oldest.Compare(y.Oldest), strings.Compare(x.Name, y.Name))
	})
	return all, nil
}

// LargestAndOldest returns n of the groups that Groups has listed, in the same order: the oldest
// for one half, and the largest for the rest.
func LargestAndOldest(groups []*Group, n int) []*Group {
	if len(groups) <= n {
		return groups
	}
	byAge := slices.DeleteFunc(slices.Clone(groups), func(g *Group) bool { return g.Messages == 0 })
	slices.SortStableFunc(byAge, func(x, y *Group) int { return x.Oldest.Compare(y.Oldest) })
	chosen := map[*Group]bool{}
	for _, g := range slices.Concat(byAge[:min(len(byAge), n/2)], groups[:n]) {
		if len(chosen) < n {
			chosen[g] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(groups), func(g *Group) bool { return !chosen[g] })
}

// CountGroup counts the messages of one group, and stops at most. It reads the messages of the
// group's partition as Groups does.
func (a *Admin) CountGroup(ctx context.Context, d message.Destination, subscription, group string, most int64, progress func(int64)) (n int64, err error) {
	m, err := a.find(ctx, d, subscription)
	if err != nil || len(m.parts) == 0 {
		return 0, err
	}
	m.parts = []store.Mailbox{m.partOf(group)}
	err = m.skim(ctx, progress, func(s *Stored) bool {
		if s.Group == group {
			n++
		}
		return n < most
	})
	return n, err
}

// skim visits all messages in constant memory, at the price that one may come twice. Progress may be nil.
func (m mailbox) skim(ctx context.Context, progress func(int64), visit func(*Stored) bool) error {
	var read int64
	m.mayRepeat = true
	return m.browse(ctx, nil, true, func(s *Stored) bool {
		read++
		if progress != nil {
			progress(read)
		}
		return visit(s)
	})
}
