package admin

import (
	"context"
	"iter"
	"time"

	"github.com/eilbote/eilbote/internal/engine/catalog"
	"github.com/eilbote/eilbote/internal/engine/dead"
	"github.com/eilbote/eilbote/internal/store"
	"github.com/eilbote/eilbote/internal/wire"
	"github.com/eilbote/eilbote/message"
)

// A State is where in its mailbox a message is.
type State string

// The states.
const (
	Ready     State = "ready"
	InFlight  State = "in flight"
	Scheduled State = "scheduled" // delayed, backing off or parked
	Behind    State = "behind"    // waiting for the head of its group
)

// A Stored message is one that Browse or Search found.
type Stored struct {
	// An entry that cannot be read is shown as a message without an ID whose body
	// is the entry.
	*message.Message
	State    State
	Due      time.Time // if it is scheduled, and its group is not paused
	Parked   bool      // it heads a group that waits for its rate or is paused
	Attempts int       // how many have failed

	target   catalog.Target
	mailbox  store.Mailbox
	place    place // just before it
	entry    store.Entry
	envelope *wire.Envelope
}

// Data is the message in its stored form, which Import takes.
func (s *Stored) Data() []byte { return []byte(s.entry.Data) }

// Position rises with arrival among the messages of a mailbox that are Behind or
// Scheduled, which Browse lists in no order.
func (s *Stored) Position() string { return s.entry.ID }

// Cursor is where a Search starts that is to find the message again at once.
func (s *Stored) Cursor() Cursor { return trail{at: s.place}.cursor() }

// Trace is the message's packed trace context.
func (s *Stored) Trace() string { return s.envelope.Trace }

// Browse lists the messages of a mailbox that a selector matches and removes
// none: the ready ones in the order of delivery, or all. It is no snapshot.
func (a *Admin) Browse(ctx context.Context, d message.Destination, subscription, selector string, all bool) iter.Seq2[*Stored, error] {
	return func(yield func(*Stored, error) bool) {
		if err := a.browse(ctx, d, subscription, selector, all, func(s *Stored) bool { return yield(s, nil) }); err != nil {
			yield(nil, err)
		}
	}
}

func (a *Admin) browse(ctx context.Context, d message.Destination, subscription, expression string, all bool, yield func(*Stored) bool) error {
	selector, err := message.ParseSelector(expression)
	if err != nil {
		return err
	}
	m, err := a.find(ctx, d, subscription)
	if err != nil {
		return err
	}
	return m.browse(ctx, selector, all, yield)
}

// messages lists all the messages of a mailbox that a selector matches. The selector may be nil.
func (m mailbox) messages(ctx context.Context, selector *message.Selector) iter.Seq2[*Stored, error] {
	return func(yield func(*Stored, error) bool) {
		if err := m.browse(ctx, selector, true, func(s *Stored) bool { return yield(s, nil) }); err != nil {
			yield(nil, err)
		}
	}
}

func (m mailbox) browse(ctx context.Context, selector *message.Selector, all bool, yield func(*Stored) bool) error {
	_, err := m.search(ctx, Search{Selector: selector}, all, yield)
	return err
}

func newStored(t catalog.Target, part store.Mailbox, e store.Listed) *Stored {
	s := &Stored{State: Ready, Attempts: e.Attempts, Parked: e.Parked, target: t, mailbox: part, entry: e.Entry}
	switch {
	case e.Leased:
		s.State = InFlight
	case e.Due != 0:
		s.State, s.Due = Scheduled, time.UnixMilli(e.Due)
	case e.Parked:
		s.State = Scheduled
	case e.Lane == store.Aside:
		s.State = Behind
	}
	s.envelope = decode(t.Broker, &e.Entry)
	s.Message = &s.envelope.Message
	return s
}

// decode shows an entry that cannot be read as a message without an ID whose body is the entry.
func decode(b *catalog.Broker, e *store.Entry) *wire.Envelope {
	envelope, err := b.Decode(e)
	if err != nil {
		return &wire.Envelope{Message: message.Message{ContentType: dead.JunkType, Body: []byte(e.Data)}}
	}
	return envelope
}
