package console

import (
	"context"
	"maps"
	"net/url"
	"slices"

	"github.com/eilbote/eilbote/internal/admin"
	"github.com/eilbote/eilbote/internal/doctor"
)

// A state is what the page polls. Times and durations are in milliseconds.
type state struct {
	Now          int64              `json:"now"`
	ReadOnly     bool               `json:"readOnly"`
	SignedIn     bool               `json:"signedIn"`
	Destinations []destinationState `json:"destinations"`
	Processes    []process          `json:"processes"`
}

type destinationState struct {
	Broker      string           `json:"broker"`
	Name        string           `json:"name"`
	Topic       bool             `json:"topic"`
	HoldsDead   bool             `json:"holdsDead"`
	Partitions  int              `json:"partitions"`
	MaxMessages int64            `json:"maxMessages"`
	MaxBytes    int64            `json:"maxBytes"`
	WhenFull    string           `json:"whenFull"`
	DeadQueue   string           `json:"deadQueue"`
	Dropped     map[string]int64 `json:"dropped"`
	Mailboxes   []mailboxState   `json:"mailboxes"`
}

type mailboxState struct {
	mailbox
	Selector    string           `json:"selector"`
	Ready       int64            `json:"ready"`
	InFlight    int64            `json:"inFlight"`
	Scheduled   int64            `json:"scheduled"`
	Behind      int64            `json:"behind"`
	Bytes       int64            `json:"bytes"`
	In          int64            `json:"in"`
	Out         int64            `json:"out"`
	Oldest      int64            `json:"oldest"`
	Paused      bool             `json:"paused"`
	Concurrency int              `json:"concurrency"`
	Rate        int              `json:"rate"`
	Per         int64            `json:"per"`
	Overridden  bool             `json:"overridden"`
	Dropped     map[string]int64 `json:"dropped"`
	Consumers   []string         `json:"consumers"`

	LastListener *lastListener `json:"lastListener,omitempty"`
}

type process struct {
	admin.Presence
	Broker string `json:"broker"`
}

// A lastListener is the one that a mailbox had before it was left without a consumer.
type lastListener struct {
	App      string `json:"app"`
	Listener string `json:"listener"`
	At       int64  `json:"at"`
}

func (s *server) state(ctx context.Context, _ url.Values) (state, error) {
	r, err := s.readings.current(ctx)
	if err != nil {
		return state{}, err
	}
	all := state{
		Now: r.Now.UnixMilli(), ReadOnly: s.readOnly, SignedIn: s.sessions.token != "",
		Destinations: []destinationState{}, Processes: []process{},
	}
	// Few destinations name a dead queue, and only those can make one of another.
	naming := doctor.Snapshot{DMQ: r.DMQ, Statuses: slices.DeleteFunc(slices.Clone(r.Statuses), func(s admin.Status) bool { return s.Dead == "" })}
	last := r.lastListeners()
	for _, status := range r.Statuses {
		d := describeDestination(status, last)
		d.HoldsDead = naming.IsDeadQueue(status)
		all.Destinations = append(all.Destinations, d)
	}
	for _, p := range r.Presences {
		all.Processes = append(all.Processes, process{p, p.Broker})
	}
	return all, nil
}

// lastListeners has the broker, destination and subscription as its key.
type lastListeners map[[3]string]*lastListener

func (r reading) lastListeners() lastListeners {
	last := lastListeners{}
	for broker, sightings := range r.sightings {
		for _, s := range sightings {
			last[[3]string{broker, s.Destination, s.Subscription}] = &lastListener{App: s.App, Listener: s.Name, At: s.At.UnixMilli()}
		}
	}
	return last
}

func describeDestination(s admin.Status, last lastListeners) destinationState {
	d := destinationState{
		Broker: s.Broker, Name: s.Destination.Name(), Topic: s.Topic, Partitions: s.Partitions,
		MaxMessages: s.MaxMessages, MaxBytes: s.MaxBytes, WhenFull: s.WhenFull, DeadQueue: s.Dead,
		Dropped: s.Dropped, Mailboxes: []mailboxState{},
	}
	for _, r := range s.Mailboxes {
		m := mailboxState{
			mailbox: mailboxOf(s, r.Subscription),
			Ready:   r.Ready, InFlight: r.Leased, Scheduled: r.Scheduled, Behind: r.Behind,
			Bytes: r.Bytes, In: r.In, Out: r.Out, Oldest: r.Oldest.Milliseconds(),
			Paused: r.Paused, Overridden: r.Overridden,
			Concurrency: r.Limits.Concurrency, Rate: r.Limits.Rate, Per: r.Limits.Per.Milliseconds(),
			Dropped: r.Dropped, Consumers: slices.AppendSeq([]string{}, maps.Values(r.Consumers)),
		}
		slices.Sort(m.Consumers)
		if len(m.Consumers) == 0 {
			m.LastListener = last[[3]string{m.Broker, m.Name, m.Subscription}]
		}
		if i := slices.IndexFunc(s.Subscriptions, func(sub admin.Subscription) bool { return sub.Name == r.Subscription }); i >= 0 {
			m.Selector = s.Subscriptions[i].Selector
		}
		d.Mailboxes = append(d.Mailboxes, m)
	}
	return d
}

func (s *server) findings(ctx context.Context, _ url.Values) ([]doctor.Finding, error) {
	r, err := s.readings.current(ctx)
	if err != nil {
		return nil, err
	}
	return s.monitor.Examine(ctx, s.client, r.Snapshot)
}
