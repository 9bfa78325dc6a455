package commit

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/eilbote/eilbote/internal/backoff"
	"github.com/eilbote/eilbote/internal/engine/catalog"
	"github.com/eilbote/eilbote/internal/intent"
	"github.com/eilbote/eilbote/internal/store"
	"github.com/eilbote/eilbote/message"
)

// Prepare checks the destination, runs the send hooks and stamps the message. A transaction
// does without the check while the broker is out of reach.
func (c *Committer) Prepare(ctx context.Context, to message.Destination, m *message.Message, inTransaction bool) (*Outgoing, error) {
	t, err := c.catalog.Resolve(to)
	if err != nil {
		return nil, err
	}
	var p *catalog.Partition
	if inTransaction {
		p, err = t.Peek(ctx)
	} else {
		p, err = t.AwaitRoot(ctx, t.Topic)
	}
	if err != nil {
		return nil, err
	}
	if p != nil {
		t.Topic = p.Topic
	}
	if hooks := &c.catalog.Hooks; hooks.SeesSends() && intent.Of(m).IsSend() {
		m, err = hooks.Send(ctx, t.Broker.Localize(t.Stored(t.Broker)), new(*m)) // the copy keeps m off the heap
		if err != nil {
			return nil, err
		}
	}
	return stamp(ctx, t, m)
}

// Send stores a message from Prepare now. The message must not be used afterwards.
func (c *Committer) Send(ctx context.Context, o *Outgoing) error {
	o.self[0] = o
	_, err := c.sendInOrder(ctx, o.self[:])
	o.op.End(err)
	if err == nil {
		o.recycle()
	}
	return err
}

// SendLater hands a message from Prepare to a transaction, which counts it as sent
// when it commits. The message must not be used afterwards.
func (o *Outgoing) SendLater(ctx context.Context, add func(context.Context, *Outgoing) error) error {
	op := o.op // the transaction may recycle o at once
	o.count = op.Count()
	err := o.Check()
	if err == nil {
		err = add(ctx, o)
	}
	if err != nil {
		op.End(err)
		return err
	}
	op.EndUncounted()
	return nil
}

// sendInOrder stores messages for one target in order, and returns how many it
// stored before any error.
func (c *Committer) sendInOrder(ctx context.Context, outs []*Outgoing) (int, error) {
	var done int
	var retry backoff.Retry
	var stuck time.Time // since when no message has been stored
	var blocked blockage
	defer blocked.end(c)
	for done < len(outs) {
		n, p, err := c.sendSome(ctx, outs[done:])
		done += n
		if err == nil {
			stuck = time.Time{}
			blocked.end(c)
			continue
		}
		if n > 0 || stuck.IsZero() {
			stuck, retry.Failures = time.Now(), 0
		}
		switch {
		case errors.Is(err, catalog.ErrMoved) && time.Since(stuck) < c.catalog.OutageTimeout:
			waited := retry.Wait(ctx)
			if !waited {
				return done, err
			}
		case blocks(p, outs[done], err):
			blocked.note(ctx, c, outs[done].Name)
			if time.Since(stuck) > alertAfter {
				outs[done].alertBlocked(err)
			}
			waited := retry.Wait(ctx)
			if !waited {
				return done, fmt.Errorf("%w: %w", err, ctx.Err())
			}
		default:
			return done, err
		}
	}
	return done, nil
}

// sendSome stores as many of the first messages as fit one call. It returns how many it
// stored, and their partition.
func (c *Committer) sendSome(ctx context.Context, outs []*Outgoing) (int, *catalog.Partition, error) {
	b := outs[0].Broker
	if b.Catalog.IsClosed() {
		return 0, nil, catalog.ErrClosed
	}
	var p *catalog.Partition
	err := b.Retry(ctx, func(ctx context.Context) (err error) {
		p, err = outs[0].Locate(ctx)
		return err
	})
	if err != nil {
		return 0, nil, err
	}
	n := Fitting(outs)
	if b.Server.IsCluster() {
		for i := range n {
			if int(outs[i].spread%uint32(p.Partitions)) != p.Index {
				n = max(1, i)
				break
			}
		}
	}
	r := newSendRequest(outs[:n])
	if err := c.run(ctx, p, r); err != nil {
		return 0, p, err
	}
	defer r.recycle()
	for i := range r.units {
		if r.units[i].Err != nil {
			return i, p, r.units[i].Err
		}
	}
	return n, p, nil
}

// Fitting returns how many of the first messages belong in one call.
func Fitting(outs []*Outgoing) int {
	var copies, bytes int
	for i, o := range outs {
		n := o.Copies()
		copies += n + o.timerCopies()
		bytes += n * len(o.data)
		if i > 0 && (i >= CallUnits || copies > callCopies || bytes > CallBytes) {
			return i
		}
	}
	return len(outs)
}

// FittingUnits is Fitting for units that fire timers or come from a source.
func FittingUnits(units []Unit) int {
	var copies, bytes int
	for i := range units {
		copies += 2 * store.TimerCopies
		for _, o := range units[i].Puts {
			copies += o.Copies()
			bytes += o.Copies() * len(o.data)
		}
		if i > 0 && (copies > callCopies || bytes > CallBytes) {
			return i
		}
	}
	return len(units)
}

// newSendRequest makes a unit of each message. None may wait in an outbox.
func newSendRequest(outs []*Outgoing) *Request {
	r := newRequest()
	r.ordered = true
	r.units = r.one[:]
	if len(outs) > 1 {
		r.units = make([]Unit, len(outs))
	}
	for i := range outs {
		r.units[i] = Unit{Puts: outs[i : i+1 : i+1], ForwardFrom: 1}
	}
	return r
}

// SendTogether commits a transaction that received nothing. What cannot be stored
// at once waits in the outbox of its first target.
func (c *Committer) SendTogether(ctx context.Context, sends []*Outgoing) error {
	for len(sends) > 0 {
		b := sends[0].Broker
		var home *catalog.Partition
		err := b.Retry(ctx, func(ctx context.Context) (err error) {
			home, err = sends[0].Locate(ctx)
			return err
		})
		if catalog.IsEnded(err) {
			b.CountEnded(1)
			sends = sends[1:]
			continue
		}
		r := newRequest(Unit{Puts: sends, Home: home})
		if err == nil {
			err = c.run(ctx, home, r)
		}
		if err != nil {
			return err
		}
		return r.units[0].Err
	}
	return nil
}
