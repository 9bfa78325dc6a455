package engine

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/eilbote/eilbote/internal/intent"
	"github.com/eilbote/eilbote/internal/store"
	"github.com/eilbote/eilbote/internal/wire"
	"github.com/eilbote/eilbote/message"
)

const removalsPerCall = 200

// Replay returns the dead messages in a queue that a selector matches to the
// mailboxes in which they died, each exactly once and with fresh attempts. It
// tells progress the running count. A message whose mailbox is gone stays, and
// makes Replay fail after it has done the rest.
func (c *Client) Replay(ctx context.Context, queue message.Destination, selector string, progress func(int64)) (int64, error) {
	var stuck int
	var why error
	t, err := c.resolveOpen(queue)
	if err != nil {
		return 0, err
	}
	// What dies again while this runs is left for the next replay.
	began := t.link.store.Clock.Millis()
	replayed, fresh := map[string]bool{}, map[*view]bool{}
	n, err := c.remove(ctx, queue, selector, progress, func(s *Stored) (unit, bool) {
		if !s.envelope.IsDead() || (int64(s.envelope.DeadID.Time()) >= began && replayed[s.ID+s.envelope.Origin]) {
			return unit{}, false
		}
		replayed[s.ID+s.envelope.Origin] = true
		o, err := s.revive()
		if err == nil {
			err = o.checkMailbox(ctx, fresh)
		}
		if err != nil {
			stuck, why = stuck+1, err
			return unit{}, false
		}
		return unit{endings: []Ending{s.ending("")}, puts: []*Outgoing{o}}, true
	})
	if err == nil && stuck > 0 {
		err = fmt.Errorf("%d message(s) stay in %s: %w", stuck, queue, why)
	}
	return n, err
}

// Drop removes the messages in a queue that a selector matches, except those in
// flight, and tells progress the running count.
func (c *Client) Drop(ctx context.Context, queue message.Destination, selector string, progress func(int64)) (int64, error) {
	return c.remove(ctx, queue, selector, progress, func(s *Stored) (unit, bool) {
		return unit{endings: []Ending{s.ending("purged")}}, true
	})
}

func (s *Stored) ending(dropped string) Ending {
	return Ending{settle: store.Settle{Mailbox: s.mailbox, Entry: &s.entry, Dropped: dropped}}
}

// remove applies the unit that end makes of each matching message.
func (c *Client) remove(ctx context.Context, queue message.Destination, selector string, progress func(int64), end func(*Stored) (unit, bool)) (int64, error) {
	var done int64
	var units []unit
	var bytes int
	flush := func() error {
		if len(units) == 0 {
			return nil
		}
		j, home := newJob(units...), units[0].home
		units, bytes = nil, 0
		if err := home.destination.link.run(ctx, home.shard, j); err != nil {
			return err
		}
		var failure error
		for _, u := range j.units {
			if u.err == nil {
				done++
			} else if !errors.Is(u.err, ErrLeaseLost) { // someone else was faster
				failure = u.err
			}
		}
		if progress != nil {
			progress(done)
		}
		return failure
	}
	for s, err := range c.Browse(ctx, queue, "", selector, true) {
		if err != nil {
			return done, errors.Join(err, flush())
		}
		u, ok := end(s)
		if !ok || s.State == InFlight {
			continue
		}
		if u.home, err = s.home(ctx); err != nil {
			return done, errors.Join(err, flush())
		}
		if len(units) >= removalsPerCall || bytes >= callBytes || (len(units) > 0 && units[0].home.shard != u.home.shard) {
			if err := flush(); err != nil {
				return done, err
			}
		}
		units, bytes = append(units, u), bytes+len(s.entry.Data)
	}
	err := flush()
	return done, err
}

func (s *Stored) home(ctx context.Context) (*view, error) {
	for partition := 0; ; partition++ {
		if s.target.link.store.Shard(s.target.name, partition) == s.mailbox.Shard {
			return s.target.view(ctx, partition, s.target.topic)
		}
	}
}

// revive turns a dead copy back into the message that it was.
func (s *Stored) revive() (*Outgoing, error) {
	from := s.target.link
	to, err := from.parseTarget(s.envelope.Origin)
	if err != nil {
		return nil, err
	}
	o := &Outgoing{target: to}
	e := &o.envelope
	if err := e.Decode(s.entry.Data); err != nil {
		return nil, err
	}
	if e.ContentType == junkType {
		o.data, *e = e.Body, wire.Envelope{}
		if e.DecodeHeader(string(o.data)) != nil {
			*e = wire.Envelope{Message: message.Message{Header: message.Header{Priority: 4}}}
		}
		o.pickPartition()
	} else {
		e.DeadID, e.Origin = [16]byte{}, ""
		e.Destination, e.ReplyTo = rebase(e.Destination, from, to.link), rebase(e.ReplyTo, from, to.link)
		for _, name := range []string{
			message.DeadID, message.DeadReason, message.DeadError, message.DeadDestination,
			message.DeadSubscription, message.DeadDeliveries, message.DeadTime,
		} {
			delete(e.Properties, name)
		}
		if e.Expiration.Before(to.link.store.Clock.Now()) {
			e.Expiration = time.Time{} // or it would die again unseen
		}
		o.seal()
	}
	return o, nil
}

// checkMailbox makes sure that the one mailbox that a message is for exists. It
// trusts only the views that it has loaded itself.
func (o *Outgoing) checkMailbox(ctx context.Context, fresh map[*view]bool) error {
	v, err := o.locate(ctx)
	if err == nil && !fresh[v] {
		v.stale.Store(true)
		v, err = o.locate(ctx)
		fresh[v] = true
	}
	if err == nil {
		_, err = v.recipients(o)
	}
	return err
}

// Import stores messages in the form that Stored.Data returns, unchanged and in
// order, in a queue, a topic, or one subscription. It returns how many were
// accepted before any error.
func (c *Client) Import(ctx context.Context, d message.Destination, subscription string, messages iter.Seq2[[]byte, error]) (int, error) {
	t, err := c.resolveOpen(d)
	if err != nil {
		return 0, err
	}
	t.only = subscription
	return deliverAll(ctx, func(yield func(*Outgoing, error) bool) {
		for data, err := range messages {
			o := &Outgoing{target: t, data: data}
			if err == nil {
				err = o.envelope.DecodeHeader(string(data))
			}
			o.pickPartition()
			intent.Of(&o.envelope.Message).DedupeKey = "" // it passed that check when it was sent
			if !yield(o, err) {
				return
			}
		}
	})
}
