package console

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/internal/admin"
	"github.com/eilbote/eilbote/internal/admin/history"
	"github.com/eilbote/eilbote/internal/messagekey"
	"github.com/eilbote/eilbote/message"
)

const (
	timelinePage = 100 // messages
	mostOutcomes = 200 // of one message; the latest are shown
	// clockError is how far a sender's estimate of the broker's time is taken to be off.
	clockError = time.Second
)

// A timeline is one page of a conversation. Times are in Unix milliseconds.
type timeline struct {
	rowPage[timelineRow]
	ID        string         `json:"id"` // empty if nothing of the conversation is retained
	Start     int64          `json:"start"`
	End       int64          `json:"end"`
	Apps      []string       `json:"apps"`    // that have had one of its messages
	Missing   int            `json:"missing"` // causes that are not retained
	Counts    map[string]int `json:"counts"`  // of the messages that pass each filter
	Total     int            `json:"total"`   // of the rows on all pages
	Retention retention      `json:"retention"`
}

// A timelineRow is a message and its outcomes, or only the ID of a cause that is not retained.
type timelineRow struct {
	ID       string        `json:"id"`
	Depth    int           `json:"depth"`
	Cause    string        `json:"cause,omitempty"`
	Message  *messageView  `json:"message,omitempty"`
	Location place         `json:"location,omitzero"`
	Timer    string        `json:"timer,omitempty"`
	Delay    int64         `json:"delay,omitempty"`
	Senders  []string      `json:"senders,omitempty"`
	Certain  bool          `json:"certain,omitempty"` // no app but the Senders can have sent it
	Where    string        `json:"where,omitempty"`   // the part that has the key
	Waiting  bool          `json:"waiting,omitempty"`
	Outcomes []outcomeView `json:"outcomes,omitempty"`
	Earlier  int           `json:"earlier,omitempty"` // outcomes that are left out
}

type outcomeView struct {
	Result       string  `json:"result"`
	Subscription string  `json:"subscription,omitempty"`
	App          string  `json:"app,omitempty"`
	Listener     string  `json:"listener,omitempty"`
	Attempt      int     `json:"attempt,omitempty"`
	Error        string  `json:"error,omitempty"`
	Time         int64   `json:"time"`
	Took         float64 `json:"took"`
}

// timelineFilters choose the rows of a timeline, by the value of its parameter "show".
var timelineFilters = map[string]func(*history.Node) bool{
	"all":     func(*history.Node) bool { return true },
	"failed":  (*history.Node).HasFailed,
	"waiting": (*history.Node).IsWaiting,
	"matches": func(n *history.Node) bool { return n.Matched },
}

// conversation answers for the ID of a conversation or of any of its messages. Unless "skip" says
// where to start, it returns the page with that message. The key "q" marks the messages that have it.
func (s *server) conversation(ctx context.Context, query url.Values) (timeline, error) {
	id, key := strings.ToUpper(strings.TrimSpace(query.Get("id"))), messagekey.New(query.Get("q"))
	passes := timelineFilters[cmp.Or(query.Get("show"), "all")]
	if passes == nil {
		return timeline{}, badInput(fmt.Errorf("cannot show %.20q: give all, failed, waiting or matches", query.Get("show")))
	}
	skip, err := wholeNumber(query, "skip")
	if err != nil {
		return timeline{}, err
	}
	if err := checkKey(query.Get("q")); err != nil {
		return timeline{}, err
	}
	journals, err := s.client.History(ctx)
	if err != nil {
		return timeline{}, err
	}
	c, err := journals.Conversation(ctx, id, func(m *message.Message) bool { return key.Where(m) != "" })
	if err != nil && !errors.Is(err, broker.ErrNotFound) {
		return timeline{}, err
	}

	var chosen []*history.Node
	byID := map[string]*history.Node{}
	for i := range c.Nodes {
		n := &c.Nodes[i]
		byID[n.ID] = n
		if passes(n) {
			chosen = append(chosen, n)
		}
	}
	first := min(skip, len(chosen)-1)
	if !query.Has("skip") {
		first = slices.IndexFunc(chosen, func(n *history.Node) bool { return n.ID == id })
	}
	t := summarize(c)
	t.Retention, t.Total = retentionOf(journals), len(chosen)
	t.rowPage = rowPageOf(chosen, max(0, first)/timelinePage*timelinePage, timelinePage, func(n *history.Node) timelineRow {
		return viewNode(n, byID[n.CausationID], key)
	})
	return t, nil
}

// summarize returns a timeline without rows.
func summarize(c history.Conversation) timeline {
	t := timeline{ID: c.ID, Apps: []string{}, Counts: map[string]int{}}
	for i := range c.Nodes {
		n := &c.Nodes[i]
		if n.Missing {
			t.Missing++
			continue
		}
		for name, passes := range timelineFilters {
			if passes(n) {
				t.Counts[name]++
			}
		}
		sent := millis(n.Timestamp)
		t.Start, t.End = min(cmp.Or(t.Start, sent), sent), max(t.End, sent)
		for _, o := range n.Outcomes {
			t.End = max(t.End, millis(o.Time))
			t.Apps = addApp(t.Apps, o.App)
		}
	}
	return t
}

func addApp(apps []string, app string) []string {
	if app == "" || slices.Contains(apps, app) {
		return apps
	}
	return append(apps, app)
}

// viewNode takes a nil cause for a message that has none.
func viewNode(n, cause *history.Node, key messagekey.Key) timelineRow {
	row := timelineRow{ID: n.ID, Depth: n.Depth, Cause: n.CausationID}
	if n.Missing {
		return row
	}
	view := viewMessage(mailbox{}, &admin.Stored{Message: n.Message})
	row.Message, row.Location, row.Timer, row.Where, row.Waiting = &view, placeOf(n.Location), n.Timer, key.Where(n.Message), n.IsWaiting()
	row.Delay = max(0, n.DeliveryTime.Sub(n.Timestamp).Milliseconds())
	row.Earlier = max(0, len(n.Outcomes)-mostOutcomes)
	for _, o := range n.Outcomes[row.Earlier:] {
		row.Outcomes = append(row.Outcomes, outcomeView{
			Result: o.Result, Subscription: o.Subscription, App: o.App, Listener: o.Listener,
			Attempt: o.Attempt, Error: o.Error, Time: millis(o.Time), Took: float64(o.Took.Microseconds()) / 1000,
		})
	}
	// No journal records a sender, but it is one of the apps that were not done with the cause
	// before. A topic may have further subscribers, whose outcomes are yet to come.
	if cause != nil {
		for _, o := range cause.Outcomes {
			if o.Time.After(n.Timestamp.Add(-clockError)) {
				row.Senders = addApp(row.Senders, o.App)
			}
		}
		row.Certain = !cause.Location.IsTopic()
	}
	return row
}
