package cli

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/eilbote/eilbote/internal/admin/history"
)

// deepest is the last level of a tree that is indented further. Below it, messages name their cause.
const deepest = 10

// A storyteller prints conversations.
type storyteller struct {
	*app
	most      uint // messages of a conversation; 0 for all
	full      bool
	told      int
	shortened bool
}

// conversationView is the JSON form of a conversation.
type conversationView struct {
	ID       string `json:"conversationId"`
	Messages []any  `json:"messages"` // each a nodeView or a missingView
	Omitted  int    `json:"omitted,omitzero"`
}

type nodeView struct {
	record
	Depth    int           `json:"depth"`
	Matched  bool          `json:"matched,omitzero"`
	Arrived  time.Time     `json:"arrived"`
	Outcomes []outcomeView `json:"outcomes"`
}

type missingView struct {
	ID      string `json:"id"`
	Depth   int    `json:"depth"`
	Missing bool   `json:"missing"`
}

type outcomeView struct {
	Result       string    `json:"result"`
	Subscription string    `json:"subscription,omitempty"`
	App          string    `json:"app,omitempty"`
	Listener     string    `json:"listener,omitempty"`
	Attempt      int       `json:"attempt,omitzero"`
	Error        string    `json:"error,omitempty"`
	Time         time.Time `json:"time"`
	TookSeconds  float64   `json:"tookSeconds,omitzero"`
}

func (t *storyteller) tell(c history.Conversation) error {
	shown := t.choose(c.Nodes)
	t.shortened = t.shortened || slices.Contains(shown, false)
	if t.json {
		return t.printJSON(t.view(c, shown))
	}
	t.told++
	if t.told > 1 {
		t.printf("\n")
	}
	t.draw(c, shown)
	return nil
}

// choose reports for each node whether to print it. A long conversation must not hide what was asked for.
func (t *storyteller) choose(nodes []history.Node) []bool {
	shown := make([]bool, len(nodes))
	var further uint
	for i, n := range nodes {
		switch {
		case t.most == 0 || uint(i) < t.most:
			shown[i] = true
		case n.Matched && further < t.most:
			shown[i] = true
			further++
		}
	}
	return shown
}

func (t *storyteller) view(c history.Conversation, shown []bool) conversationView {
	v := conversationView{ID: c.ID}
	for i, n := range c.Nodes {
		switch {
		case !shown[i]:
			v.Omitted++
		case n.Missing:
			v.Messages = append(v.Messages, missingView{n.ID, n.Depth, true})
		default:
			node := nodeView{newRecord(n.Message, t.full), n.Depth, n.Matched, n.Stored.UTC(), []outcomeView{}}
			node.Location, node.DeliveryCount = n.Location, 0
			for _, o := range n.Outcomes {
				node.Outcomes = append(node.Outcomes, outcomeView{o.Result, o.Subscription, o.App, o.Listener, o.Attempt, o.Error, o.Time.UTC(), o.Took.Seconds()})
			}
			v.Messages = append(v.Messages, node)
		}
	}
	return v
}

// draw prints a tree. Its left margin has the time since the first retained message was sent.
func (t *storyteller) draw(c history.Conversation, shown []bool) {
	var start time.Time
	var retained int64
	for _, n := range c.Nodes {
		if !n.Missing {
			retained++
			if start.IsZero() || n.Timestamp.Before(start) {
				start = n.Timestamp
			}
		}
	}
	t.printf("Conversation %s: %s, from %s\n", c.ID, count(retained, "message"), timestamp(start.Local()))
	row := func(at time.Time, branches, text string) {
		var margin string
		if !at.IsZero() {
			margin = elapsed(at.Sub(start))
		}
		t.printf("%9s  %s%s\n", margin, branches, line(text))
	}

	var trunks [deepest + 1]string // by depth, what is drawn below the last node there
	var omitted int64
	for i, n := range c.Nodes {
		depth, branch := min(n.Depth, deepest), "├─ "
		trunks[depth] = "│  "
		switch {
		case depth == 0:
			branch, trunks[0] = "", ""
		case n.Last && (i+1 == len(c.Nodes) || depth < deepest):
			branch, trunks[depth] = "└─ ", "   "
		}
		if !shown[i] {
			omitted++
			if i+1 == len(c.Nodes) || shown[i+1] {
				row(time.Time{}, "", "… "+count(omitted, "message")+" left out")
				omitted = 0
			}
			continue
		}
		row(n.Timestamp, strings.Join(trunks[:depth], "")+branch, headline(n, n.Depth >= deepest || (i > 0 && !shown[i-1])))
		if n.Missing {
			continue
		}
		below := strings.Join(trunks[:depth+1], "") + "   "
		if depth < deepest && i+1 < len(c.Nodes) && c.Nodes[i+1].Depth > n.Depth {
			below = strings.Join(trunks[:depth+1], "") + "│  "
		}
		if text := t.content(n); text != "" {
			row(time.Time{}, below, text)
		}
		for _, o := range n.Outcomes {
			row(o.Time, below, describeOutcome(o))
		}
		if len(n.Outcomes) == 0 {
			row(time.Time{}, below, "no outcome yet")
		}
	}
}

func headline(n history.Node, withCause bool) string {
	if n.Missing {
		return n.ID + "  not retained, or trimmed"
	}
	text := strings.TrimSpace(n.Location.String()+" "+cut(n.Type, 60)) + "  " + n.ID
	note := func(label, value string) {
		if value != "" {
			text += ", " + label + " " + cut(value, 60)
		}
	}
	note("group", n.Group)
	note("timer", n.Timer)
	note("correlation", n.CorrelationID)
	if n.DeliveryTime.After(n.Timestamp) {
		note("delayed by", n.DeliveryTime.Sub(n.Timestamp).String())
	}
	if withCause {
		note("caused by", n.CausationID)
	}
	return text
}

// content is a message's properties and body.
func (t *storyteller) content(n history.Node) string {
	var properties []string
	for _, name := range slices.Sorted(maps.Keys(n.Properties)) {
		properties = append(properties, name+"="+string(encodeProperty(n.Properties, name)))
	}
	text, body := strings.Join(properties, " "), preview(n.Message)
	switch {
	case !t.full:
		text = cut(text, 120)
	case isText(n.Body):
		body = string(n.Body)
	}
	return strings.TrimSpace(text + " " + body)
}

func describeOutcome(o history.Outcome) string {
	text := o.Result
	if o.Subscription != "" {
		text += " in " + o.Subscription
	}
	if who := strings.Trim(o.App+"."+o.Listener, "."); who != "" {
		text += " by " + who
	}
	if o.Attempt > 0 {
		text += fmt.Sprint(", attempt ", o.Attempt)
	}
	if o.Took > 0 {
		text += ", took " + took(o.Took)
	}
	if o.Error != "" {
		text += ": " + o.Error
	}
	return text
}

// elapsed is exact for the first minutes, in which retries follow each other closely.
func elapsed(d time.Duration) string {
	if d < 10*time.Minute {
		return fmt.Sprintf("%+.3fs", d.Seconds())
	}
	return "+" + age(d)
}

func took(d time.Duration) string {
	if d >= 10*time.Millisecond {
		return d.Round(time.Millisecond).String()
	}
	return d.Round(time.Microsecond).String()
}
