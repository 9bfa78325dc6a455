package console

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/eilbote/eilbote/internal/admin"
)

// The view of groups reads so many messages, unless the operator asks for all. It never reads for
// longer than a request may take.
const (
	messagesForGroups = 20_000
	timeForGroups     = 2 * time.Second
	timeForAllGroups  = requestTime * 3 / 4
)

// A groupKey names a group to the page and back. JSON would alter a key that is not UTF-8.
type groupKey struct {
	Group string `json:"group"`
	Bytes []byte `json:"bytes,omitempty"` // only for such a key
}

func groupKeyOf(name string) groupKey {
	if utf8.ValidString(name) {
		return groupKey{Group: name}
	}
	return groupKey{name, []byte(name)}
}

func (k groupKey) name() (string, error) {
	name := cmp.Or(string(k.Bytes), k.Group)
	if err := admin.CheckGroup(name); err != nil {
		return "", badInput(err)
	}
	return name, nil
}

type groupRate struct {
	Rate int   `json:"rate"` // 0 is no limit
	Per  int64 `json:"per"`  // milliseconds
}

type groupRow struct {
	Key      groupKey         `json:"key"`
	State    admin.GroupState `json:"state"`
	Messages int64            `json:"messages"`
	Oldest   time.Time        `json:"oldest,omitzero"`
	Head     string           `json:"head,omitempty"`
	Attempts int              `json:"attempts"`
	Until    time.Time        `json:"until,omitzero"`
	Paused   bool             `json:"paused"`
	HeldBy   string           `json:"heldBy,omitempty"`
	Own      *groupRate       `json:"own,omitempty"` // the rate that an operator has set
}

type groupsReport struct {
	Groups   rowPage[groupRow]        `json:"groups"`
	Count    int                      `json:"count"`
	States   map[admin.GroupState]int `json:"states"`   // like Count, of all groups, whatever was asked for
	Declared groupRate                `json:"declared"` // the listeners' GroupRate
	Read     int64                    `json:"read"`
	Partial  bool                     `json:"partial"` // not every message was read
}

// groups lists a page of a mailbox's groups: those that need someone to act, and then the largest.
func (s *server) groups(ctx context.Context, query url.Values) (report groupsReport, err error) {
	state, part := admin.GroupState(query.Get("state")), query.Get("q")
	if state != "" && !slices.Contains(admin.GroupStates, state) {
		return report, badInput(fmt.Errorf("the state is %.100q: give one of %q", state, admin.GroupStates))
	}
	skip, err := wholeNumber(query, "skip")
	if err != nil {
		return report, err
	}
	m, err := s.mailbox(ctx, query)
	if err != nil {
		return report, err
	}
	figures, err := s.client.Mailbox(ctx, m.destination(), m.Subscription)
	if err != nil {
		return report, err
	}
	started, readsAll := time.Now(), query.Has("all")
	groups, err := s.client.GroupsWhile(ctx, m.destination(), m.Subscription, func(read int64) bool {
		took := time.Since(started)
		report.Read, report.Partial = read, took > timeForAllGroups || (!readsAll && (read >= messagesForGroups || took > timeForGroups))
		return !report.Partial
	})
	if err != nil {
		return report, err
	}
	report.Count, report.States, report.Declared = len(groups), countStates(groups), groupRateOf(figures.Limits.EachGroup)
	lower := strings.ToLower(part)
	groups = slices.DeleteFunc(groups, func(g *admin.Group) bool {
		return (state != "" && !g.Is(state)) || !strings.Contains(strings.ToLower(g.Name), lower)
	})
	rank := func(g *admin.Group) int {
		return slices.Index([]bool{g.Name == part, g.Is(admin.GroupHeld), g.Is(admin.GroupFailing), g.Is(admin.GroupPaused), true}, true)
	}
	slices.SortStableFunc(groups, func(a, b *admin.Group) int { return rank(a) - rank(b) })
	report.Groups = rowPageOf(groups, skip, pageSize, describeGroup)
	return report, nil
}

func countStates(groups []*admin.Group) map[admin.GroupState]int {
	counts := map[admin.GroupState]int{}
	for _, g := range groups {
		counts[g.State]++
		if g.State == admin.GroupHeld && g.Paused {
			counts[admin.GroupPaused]++
		}
	}
	return counts
}

func groupRateOf(r admin.Rate) groupRate { return groupRate{r.Limit, r.Per.Milliseconds()} }

func describeGroup(g *admin.Group) groupRow {
	row := groupRow{
		Key: groupKeyOf(g.Name), State: g.State, Messages: g.Messages, Oldest: g.Oldest,
		Head: g.Head, Attempts: g.Attempts, Until: g.Until, Paused: g.Paused, HeldBy: g.HeldBy,
	}
	if g.Rate != nil {
		row.Own = new(groupRateOf(*g.Rate))
	}
	return row
}

type groupPauseRequest struct {
	groupKey
	pauseRequest
}

// pauseGroup leaves a hold alone: the operator may not have seen it.
func (s *server) pauseGroup(ctx context.Context, m mailbox, r groupPauseRequest) error {
	group, err := r.name()
	switch {
	case err != nil:
		return err
	case r.Paused:
		return s.client.SetGroupPaused(ctx, m.destination(), m.Subscription, group, true)
	default:
		return s.client.UnpauseGroup(ctx, m.destination(), m.Subscription, group)
	}
}

type groupReleaseRequest struct {
	groupKey
	HeldBy string `json:"heldBy"`
}

func (s *server) releaseGroup(ctx context.Context, m mailbox, r groupReleaseRequest) error {
	group, err := r.name()
	if err != nil {
		return err
	}
	return s.client.ReleaseGroup(ctx, m.destination(), m.Subscription, group, r.HeldBy)
}

type groupLimitRequest struct {
	groupKey
	groupRate
	Reset bool `json:"reset,omitempty"` // let the listeners' GroupRate count again
}

func (s *server) limitGroup(ctx context.Context, m mailbox, r groupLimitRequest) error {
	group, err := r.name()
	if err != nil {
		return err
	}
	rate := admin.Rate{Limit: r.Rate, Per: milliseconds(r.Per)}
	if r.Reset {
		rate = admin.Rate{Limit: -1}
	} else if err := (admin.LimitChange{Rate: &rate}).CheckUpTo(highestLimit, longestPeriod); err != nil {
		return badInput(err)
	}
	return s.client.LimitGroup(ctx, m.destination(), m.Subscription, group, rate)
}
