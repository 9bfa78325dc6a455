package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/eilbote/eilbote/internal/alert"
	"github.com/eilbote/eilbote/internal/engine/catalog"
	"github.com/eilbote/eilbote/internal/engine/consume"
	"github.com/eilbote/eilbote/internal/engine/outbox"
	"github.com/eilbote/eilbote/internal/store"
)

// A presence lists at most so many destinations, guests, alerts, and backlogs of one outbox.
const (
	maxSends    = 200
	maxGuests   = 200
	maxAlerts   = 50
	maxBacklogs = 20
)

// A Presence is what a live client tells operators about itself. Its heartbeat stores
// it in Redis as JSON, which other releases read too.
type Presence struct {
	Format   int              `json:"format"` // the newest that it reads, or 0 in the first release; store.RaiseFormat needs it first
	ID       string           `json:"id"`
	Broker   string           `json:"-"` // where it was read; the destinations that it names are on that broker
	App      string           `json:"app,omitempty"`
	Host     string           `json:"host"`
	PID      int              `json:"pid"`
	Sends    []string         `json:"sends,omitempty"` // names of destinations
	Sent     []string         `json:"sent,omitempty"`  // those that it has sent to and no longer uses
	Listens  []Listening      `json:"listens,omitempty"`
	Outboxes []OutboxPresence `json:"outboxes,omitempty"`
	Waits    []outbox.Wait    `json:"waits,omitempty"`  // for which outboxes its listeners wait
	Alerts   []alert.Alert    `json:"alerts,omitempty"` // on the default broker only, with times by its clock
	Sagas    []Offer          `json:"sagas,omitempty"`  // likewise on the default broker only
}

// Listening is one consumer of a client.
type Listening struct {
	Listener     string `json:"listener,omitempty"` // empty for a Consumer
	Destination  string `json:"destination"`
	Subscription string `json:"subscription,omitempty"`
	Selector     string `json:"selector,omitempty"`
	Concurrency  int    `json:"concurrency,omitempty"`
	StandingBy   string `json:"standingBy,omitempty"` // why it does not receive, if it does not
	// Bodies is for UnpackBodies. It is empty for a Consumer, in the first release, and with TooLarge.
	Bodies   []byte `json:"bodies,omitempty"`
	TooLarge bool   `json:"tooLarge,omitempty"` // the presence has no room for Bodies
}

// OutboxPresence is a backlog that a client is relaying.
type OutboxPresence struct {
	Outbox string    `json:"outbox"`
	Target string    `json:"target"`
	Length int64     `json:"length"`
	Oldest time.Time `json:"oldest"`
	Error  string    `json:"error,omitempty"`
}

var hostname = sync.OnceValue(func() string {
	name, _ := os.Hostname()
	return cmp.Or(name, "unknown")
})

// presence returns the client's Presence on one broker, as JSON, and who has listened there.
func (c *Client) presence(b *catalog.Broker, id string) (string, []store.Listener) {
	c.mu.Lock()
	p := Presence{Format: store.Format, ID: id, App: c.app, Host: hostname(), PID: os.Getpid()}
	if b.Name == catalog.DefaultBroker {
		p.Sagas = c.offers
	}
	c.mu.Unlock()
	for _, d := range b.Destinations() {
		if d.IsSentTo() && !d.Temporary && len(p.Sends) < maxSends {
			p.Sends = append(p.Sends, d.Name)
		}
	}
	slices.Sort(p.Sends)
	p.Sent = c.sentEarlier(b, p.Sends)
	p.Listens = c.listens(b)
	fitBodies(p.Listens)
	for _, r := range c.relays.All() {
		if r.Broker() == b {
			p.Outboxes = append(p.Outboxes, relaying(r)...)
		}
	}
	p.Waits = c.relays.Waits()
	if b.Name == catalog.DefaultBroker {
		p.Alerts = c.Alerts().All()
		p.Alerts = p.Alerts[:min(len(p.Alerts), maxAlerts)]
		for i, a := range p.Alerts {
			p.Alerts[i].Since = c.Now().Add(-time.Since(a.Since))
		}
	}
	text, _ := json.Marshal(p) // it has no type that could fail
	return string(text), c.takeListened(b)
}

// sentEarlier returns the destinations that earlier presences had among their sends, and that
// the catalog has since forgotten because they were idle.
func (c *Client) sentEarlier(b *catalog.Broker, sends []string) (earlier []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, name := range c.sentTo[b] {
		if _, current := slices.BinarySearch(sends, name); !current && len(sends)+len(earlier) < maxSends {
			earlier = append(earlier, name)
		}
	}
	c.sentTo[b] = slices.Concat(sends, earlier)
	return earlier
}

// listens returns the consumers on a broker. Guests of one name that read the same count as one
// listener, whose concurrency is their number.
func (c *Client) listens(b *catalog.Broker) (all []Listening) {
	guests := map[[3]string]int{}
	for _, cons := range c.Consumers() {
		switch t := cons.Target(); {
		case t.Broker != b || t.Temporary:
		case cons.Guest.Name != "":
			guests[[3]string{cons.Guest.Name, t.Name, cons.Subscription}]++
		default:
			all = append(all, listening(cons))
		}
	}
	keys := slices.SortedFunc(maps.Keys(guests), func(a, b [3]string) int { return slices.Compare(a[:], b[:]) })
	for _, key := range keys[:min(len(keys), maxGuests)] {
		all = append(all, Listening{Listener: key[0], Destination: key[1], Subscription: key[2], Concurrency: guests[key]})
	}
	return all
}

func listening(c *consume.Consumer) Listening {
	l := Listening{Listener: c.Listener, Selector: c.Selector, Concurrency: c.Workers, Bodies: c.Bodies}
	l.Destination, l.Subscription = c.Source()
	if why := c.StandingBy(); why != nil {
		l.StandingBy = why.Error()
	}
	return l
}

func relaying(r *outbox.Relay) (all []OutboxPresence) {
	backlogs := r.Backlogs()
	for _, b := range backlogs[:min(len(backlogs), maxBacklogs)] {
		o := OutboxPresence{Outbox: r.Outbox().Name(), Target: b.Target, Length: b.Length, Oldest: b.Oldest}
		if b.Err != nil {
			o.Error = fmt.Sprintf("%.256s", b.Err)
		}
		all = append(all, o)
	}
	return all
}

// peerWaits returns what the listeners of all processes wait for, or nothing if that
// cannot be read.
func (c *Client) peerWaits(ctx context.Context) (waits []outbox.Wait) {
	presences, _ := c.Presences(ctx)
	for _, p := range presences {
		waits = append(waits, p.Waits...)
	}
	return waits
}

// Presences lists the live clients of every broker, sorted by app. It skips a presence
// that it cannot decode.
func (c *Client) Presences(ctx context.Context) ([]Presence, error) {
	var all []Presence
	for _, br := range c.catalog.Brokers() {
		texts, err := br.Store.Presences(ctx)
		if err != nil {
			return nil, err
		}
		for _, text := range texts {
			p := Presence{Broker: br.Name}
			if err := json.Unmarshal([]byte(text), &p); err == nil {
				all = append(all, p)
			}
		}
	}
	slices.SortFunc(all, func(a, b Presence) int { return cmp.Or(strings.Compare(a.App, b.App), strings.Compare(a.ID, b.ID)) })
	return all, nil
}
