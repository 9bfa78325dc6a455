package consume

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/eilbote/eilbote/internal/engine/catalog"
	"github.com/eilbote/eilbote/internal/engine/commit"
	"github.com/eilbote/eilbote/internal/store"
)

// Settle submits a settlement and does not wait. It is repeated through any outage. If
// the delivery has ended already, it does nothing.
func Settle(s Settlement) {
	if s.delivery.claim() {
		s.submit()
	}
}

// claim reports whether the caller is the one to end the delivery.
func (d *Delivery) claim() bool { return d.claimed.CompareAndSwap(false, true) }

func (s Settlement) submit() { s.delivery.member.consumer.Committer.Submit(s.unit(), s.settle) }

// unit returns a unit for the settlement alone. The caller adds s.settle to it.
func (s Settlement) unit() commit.Unit {
	d := s.delivery
	// The next message of a group waits for this one, as does any under a global concurrency.
	patient := s.settle.Return == 0 && s.death == nil && d.entry.Group == "" && !d.limited
	return commit.Unit{Puts: s.death.Puts(), Death: s.death, Home: d.member.partition, Done: (*loneOutcome)(d), Patient: patient}
}

// Commit submits acknowledgements and sends as one atomic step. The deliveries must
// satisfy SharesScript, and the caller must not touch the sends again. If a delivery
// has ended already, the others go back and nothing is sent.
//
// It does not wait, except for a batch of a consumer that has had one rejected. After an
// error nothing is committed, and the caller still has to end the deliveries.
func Commit(settlements []Settlement, sends []*commit.Outgoing) error {
	if !claimAll(settlements) {
		return nil
	}
	m := settlements[0].delivery.member
	if len(settlements) == 1 {
		u := settlements[0].unit()
		u.Puts, u.Patient = sends, u.Patient && len(sends) == 0
		m.consumer.Committer.Submit(u, settlements[0].settle)
		return nil
	}
	u, outcome := together(settlements, sends)
	outcome.batch = true
	if !m.consumer.rejectsBatches.Load() {
		m.consumer.Committer.Submit(u, u.Settles...)
		return nil
	}
	// Only the listener can find out which message the broker rejects, so it waits for a while.
	outcome.handedBack = make(chan error, 1)
	outcome.watched.Store(true)
	ctx, cancel := context.WithTimeout(m.ctx, m.consumer.catalog.OutageTimeout)
	defer cancel()
	select {
	case <-m.consumer.Committer.Start(u).Finished():
	case <-ctx.Done():
	}
	if outcome.watched.CompareAndSwap(true, false) {
		return nil
	}
	return <-outcome.handedBack
}

// together makes one unit of settlements and sends.
func together(settlements []Settlement, sends []*commit.Outgoing) (commit.Unit, *sharedOutcome) {
	outcome := &sharedOutcome{deliveries: make([]*Delivery, len(settlements))}
	u := commit.Unit{Settles: make([]store.Settle, len(settlements)), Puts: sends, Home: settlements[0].delivery.member.partition, Done: outcome}
	for i, s := range settlements {
		outcome.deliveries[i], u.Settles[i] = s.delivery, s.settle
	}
	return u, outcome
}

// SettleAndWait is Settle with a result. After ErrUnknown it goes on in the background.
func SettleAndWait(ctx context.Context, s Settlement) error {
	if !s.delivery.claim() {
		return s.delivery.whyEnded()
	}
	u := s.unit()
	u.Settles = []store.Settle{s.settle}
	return s.delivery.member.commitAndWait(ctx, u)
}

// CommitAndWait is Commit with a result. After ErrUnknown it goes on in the background.
func CommitAndWait(ctx context.Context, settlements []Settlement, sends []*commit.Outgoing) error {
	first := settlements[0].delivery
	if !claimAll(settlements) {
		return first.whyEnded()
	}
	u, _ := together(settlements, sends)
	return first.member.commitAndWait(ctx, u)
}

func (d *Delivery) whyEnded() error {
	if d.member.consumer.fetching.Err() != nil {
		return fmt.Errorf("%w: %w, and has given the message back", catalog.ErrLeaseLost, catalog.ErrClosed)
	}
	return errors.New("the message has been acknowledged or given back already")
}

func (m *member) commitAndWait(ctx context.Context, u commit.Unit) error {
	b, r := m.broker, m.consumer.Committer.Start(u)
	timer := time.NewTimer(m.consumer.catalog.OutageTimeout)
	defer timer.Stop()
	select {
	case <-r.Finished():
		return r.Err()
	case <-ctx.Done():
		b.NoteUnreachable(ctx, m.Shard)
		return fmt.Errorf("%w: %w", catalog.ErrUnknown, ctx.Err())
	case <-timer.C:
		b.NoteUnreachable(ctx, m.Shard)
		return fmt.Errorf("%w: %w", catalog.ErrUnknown, b.Unreachable(context.DeadlineExceeded))
	}
}

// claimAll claims all the deliveries. If one has ended already, the rest go back.
func claimAll(settlements []Settlement) bool {
	for i := range settlements {
		if settlements[i].delivery.claim() {
			continue
		}
		for _, s := range settlements[:i] {
			s.delivery.Retry(0, false).submit()
		}
		for _, s := range settlements[i+1:] {
			Settle(s.delivery.Retry(0, false))
		}
		return false
	}
	return true
}

// SettleAll submits settlements that stand or fall alone, in the order in which
// their deliveries were fetched, and returns a function that waits for them.
func SettleAll(settlements []Settlement) (wait func(context.Context)) {
	settlements = slices.DeleteFunc(settlements, func(s Settlement) bool { return !s.delivery.claim() })
	slices.SortStableFunc(settlements, func(a, b Settlement) int { return cmp.Compare(a.delivery.serial, b.delivery.serial) })
	settles := make([]store.Settle, len(settlements))
	var requests []*commit.Request
	for i := 0; i < len(settlements); {
		m, bytes := settlements[i].delivery.member, 0
		var units []commit.Unit
		for ; i < len(settlements) && settlements[i].delivery.member == m && len(units) < commit.CallUnits && bytes < commit.CallBytes; i++ {
			u := settlements[i].unit()
			settles[i] = settlements[i].settle
			u.Settles = settles[i : i+1]
			units, bytes = append(units, u), bytes+len(settlements[i].delivery.entry.Data)
		}
		requests = append(requests, m.consumer.Committer.Start(units...))
	}
	return func(ctx context.Context) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), catalog.CloseTimeout)
		defer cancel()
		for _, r := range requests {
			select {
			case <-r.Finished():
			case <-ctx.Done():
			}
		}
	}
}

func giveBack(deliveries []*Delivery, end func(*Delivery) Settlement) {
	settlements := make([]Settlement, len(deliveries))
	for i, d := range deliveries {
		settlements[i] = end(d)
	}
	SettleAll(settlements)
}
