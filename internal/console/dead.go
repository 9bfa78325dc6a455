package console

import (
	"context"
	"net/url"
	"strings"

	"github.com/eilbote/eilbote/internal/admin"
	"github.com/eilbote/eilbote/internal/errorpattern"
	"github.com/eilbote/eilbote/message"
)

const (
	mostCounted = 10_000 // matches in one step, which bounds its groups
	mostValues  = 50     // that are counted in one place of a pattern
	sampleSize  = 5
)

// A deadCount is one step through a dead queue: its matches, grouped by where and why they
// died. The page adds the steps up.
type deadCount struct {
	Groups  []*deadGroup  `json:"groups"`
	Sample  []messageView `json:"sample"`
	NotDead int           `json:"notDead"` // matches that were sent to the queue directly
	Read    int           `json:"read"`
	Cursor  admin.Cursor  `json:"cursor"` // to go on from, and to replay or drop no more than was counted
	Done    bool          `json:"done"`
}

// A kind is what the messages of a group have in common. Each dead message has exactly one.
type kind struct {
	Reason       string `json:"reason"`
	Destination  string `json:"destination"`
	Subscription string `json:"subscription"`
	pattern      string
}

type deadGroup struct {
	kind
	Conditions []string `json:"conditions"` // together they match the group, and nothing else
	Wording    []string `json:"wording"`    // of the error, with a slot between each part and the next
	Slots      []slot   `json:"slots"`
	Count      int      `json:"count"`
	First      int64    `json:"first"`
	Last       int64    `json:"last"`
}

// A slot is a place in a pattern, with the values that errors have there.
type slot struct {
	Property string         `json:"property"`
	Values   map[string]int `json:"values"` // how many messages have each
	Many     bool           `json:"many"`   // there are further values
}

func (s *server) dead(ctx context.Context, query url.Values) (deadCount, error) {
	count := deadCount{Groups: []*deadGroup{}, Sample: []messageView{}}
	search, err := newSearch(query.Get("selector"), query.Get("cursor"), mostCounted)
	if err != nil {
		return count, err
	}
	m, err := s.mailbox(ctx, query)
	if err != nil {
		return count, err
	}
	groups := map[kind]*deadGroup{}
	step, err := s.client.Search(ctx, m.destination(), m.Subscription, search, func(stored *admin.Stored) {
		if !stored.IsDead() {
			count.NotDead++
			return
		}
		if len(count.Sample) < sampleSize {
			count.Sample = append(count.Sample, viewMessage(m, stored))
		}
		pattern, values := stored.Cause()
		k := kind{textOf(stored, message.DeadReason), textOf(stored, message.DeadDestination), textOf(stored, message.DeadSubscription), pattern}
		if groups[k] == nil {
			g := newDeadGroup(k)
			groups[g.kind], count.Groups = g, append(count.Groups, g)
		}
		died, _ := stored.Properties[message.DeadTime].(int64)
		groups[k].add(died, values)
	})
	count.Read, count.Cursor, count.Done = step.Read, step.Cursor, step.Done
	return count, err
}

// newDeadGroup and add copy the texts that they keep, as each shares the memory of a whole message.
func newDeadGroup(k kind) *deadGroup {
	k = kind{strings.Clone(k.Reason), strings.Clone(k.Destination), strings.Clone(k.Subscription), k.pattern}
	g := &deadGroup{kind: k, Wording: strings.Split(k.pattern, errorpattern.Mark), Slots: []slot{}, Conditions: []string{
		admin.PatternProperty + " = " + quote(k.pattern),
		equals(message.DeadReason, k.Reason),
		equals(message.DeadDestination, k.Destination),
		equals(message.DeadSubscription, k.Subscription),
	}}
	for i := range len(g.Wording) - 1 {
		g.Slots = append(g.Slots, slot{Property: admin.ValueProperty(i), Values: map[string]int{}})
	}
	return g
}

func (g *deadGroup) add(died int64, values []string) {
	if g.Count == 0 {
		g.First = died
	}
	g.Count, g.First, g.Last = g.Count+1, min(g.First, died), max(g.Last, died)
	for i, value := range values {
		if s := &g.Slots[i]; len(s.Values) < mostValues || s.Values[value] > 0 {
			s.Values[strings.Clone(value)]++
		} else {
			s.Many = true
		}
	}
}

func equals(name, value string) string {
	if value == "" {
		return name + " IS NULL"
	}
	return name + " = " + quote(value)
}
