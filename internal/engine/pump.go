package engine

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"time"

	"github.com/eilbote/eilbote/internal/backoff"
	"github.com/eilbote/eilbote/internal/store"
)

// A pump keeps a feed joined to one partition, and fetches from it.
type pump struct {
	feed      *Feed
	partition int
	nudge     signal
	health    health
	joins     int
	joined    bool  // at least once
	recreated int64 // the destination's count at the last join

	// Guarded by feed.mu.
	member   *member // the current one, if any
	standing error   // why it stands by
	blocked  bool    // in a read that only the bell ends early
	polled   int     // the last poll for which it found nothing
}

func (f *Feed) newPump(partition int) *pump {
	return &pump{feed: f, partition: partition, nudge: newSignal()}
}

func (p *pump) log() *slog.Logger {
	log := p.feed.client.Logger().With("destination", p.feed.target.name)
	if p.feed.Listener != "" {
		log = log.With("listener", p.feed.Listener)
	}
	return log
}

// run serves one member after another, until the feed stops fetching.
func (p *pump) run() {
	f := p.feed
	ctx, lease := f.fetching, f.client.Lease()
	var retry backoff.Retry
	for ctx.Err() == nil {
		wasFailing, started := p.health.get() != nil, time.Now()
		err := p.attend(ctx)
		if time.Since(started) > time.Second {
			retry.Failures = 0
		}
		switch {
		case ctx.Err() != nil:
		case errors.Is(err, ErrInUse), errors.Is(err, errMoved):
			wait := min(lease/3, 500*time.Millisecond)
			if p.standBy(err); wasFailing {
				wait = lease // the consumer in charge needs time to come back too
			}
			p.nudge.wait(ctx, wait)
		case (errors.Is(err, store.ErrGone) || errors.Is(err, store.ErrStale) || errors.Is(err, ErrLeaseLost)) && retry.Failures < 3:
			retry.Failures++
		default:
			if p.health.set(err) && !store.IsPassing(err) {
				p.log().Error("cannot fetch; trying again", "error", err)
			}
			f.target.link.janitor.kick.raise()
			f.notify()
			retry.Wait(ctx)
		}
	}
}

// attend joins if need be, and fetches until something goes wrong.
func (p *pump) attend(ctx context.Context) error {
	f := p.feed
	m := p.current()
	if m == nil {
		if err := p.join(ctx); err != nil {
			if errors.Is(err, ErrInUse) {
				err = errors.Join(err, p.reclaim(ctx))
			}
			return err
		}
		m = p.current()
	}
	err := p.reclaim(ctx)
	if err == nil {
		err = (&fetcher{pump: p, member: m}).run()
	}
	m.reader.Close()
	if errors.Is(err, store.ErrGone) {
		f.target.forget(f.target.link.store.Shard(f.target.name, 0))
		f.target.forget(m.Shard)
	}
	f.mu.Lock()
	m.replaced, p.member = true, nil
	f.mu.Unlock()
	return err
}

func (p *pump) current() *member {
	p.feed.mu.Lock()
	defer p.feed.mu.Unlock()
	return p.member
}

// join makes a new member. It comes before the old ones leave, so that a
// non-durable subscription is never without one.
func (p *pump) join(ctx context.Context) error {
	f, l := p.feed, p.feed.target.link
	if err := p.follows(); err != nil {
		return err
	}
	v, err := f.target.view(ctx, p.partition, f.target.topic)
	if err != nil {
		return err
	}
	sub, err := f.subscription(v.Topic)
	if err != nil {
		return err
	}
	terms := store.Terms{Topic: v.Topic, Partitions: v.Partitions, Mode: f.Mode, Limits: f.Limits, SQL: f.SQL, Label: f.client.label(f.Listener)}
	if v.Topic {
		terms.Selector = f.Selector
	}
	// A join whose reply was lost is repeated under the same name.
	name := store.Member{
		Mailbox: store.Mailbox{Shard: v.shard, Subscription: sub},
		Name:    f.name + "." + strconv.Itoa(p.joins),
	}
	sent := time.Now()
	created, err := l.store.Join(ctx, name, f.client.Lease(), terms)
	if errors.Is(err, store.ErrStale) {
		v.stale.Store(true)
		return &store.CallError{Err: err, Passing: true}
	} else if err != nil {
		return inUse(err)
	}
	reader, err := l.store.NewReader(ctx, name)
	if err != nil {
		return err
	}
	p.joins++
	m := newMember(f, v, name, sent)
	m.reader = reader
	p.install(m, created)
	f.grow(v.Partitions)
	p.joined = true
	return nil
}

// follows keeps two consumers from dividing the partitions between them: the
// first partition decides who is in charge.
func (p *pump) follows() error {
	p.feed.mu.Lock()
	defer p.feed.mu.Unlock()
	if p.partition == 0 {
		return nil
	}
	return p.feed.pumps[0].standing
}

func (p *pump) install(m *member, created bool) {
	f := p.feed
	f.mu.Lock()
	p.member, f.members[m] = m, struct{}{}
	tookOver := errors.Is(p.standing, ErrInUse)
	p.standing = nil
	pumps := f.pumps
	f.mu.Unlock()

	if tookOver && p.partition == 0 {
		p.log().Info("taking over")
		f.client.announce()
		for _, other := range pumps[1:] {
			other.nudge.raise()
		}
	}
	recreated := f.target.recreated.Load()
	if created && p.joined && recreated == p.recreated && p.partition == 0 {
		p.log().Warn("the subscription had ended and was created again; messages sent meanwhile are missing", "subscription", m.Subscription)
	}
	if p.recreated = recreated; created && f.Created != nil {
		f.Created()
	}
}

func (p *pump) standBy(why error) {
	f := p.feed
	p.health.set(nil)
	f.mu.Lock()
	first := p.standing == nil
	p.standing = why
	f.changed.Broadcast()
	f.mu.Unlock()
	if first && p.partition == 0 {
		p.log().Info("standing by", "reason", why)
		f.client.announce()
	}
}

// reclaim tidies up after the members that this pump has replaced.
func (p *pump) reclaim(ctx context.Context) error {
	f := p.feed
	f.mu.Lock()
	var old []*member
	for m := range f.members {
		if m.replaced && !m.reclaimed && m.view.partition == p.partition {
			old = append(old, m)
		}
	}
	f.mu.Unlock()
	for _, m := range old {
		if err := m.reclaim(ctx); err != nil {
			return fmt.Errorf("give back after a reconnect: %w", err)
		}
	}
	return nil
}

// interrupt ends the pump's wait, whether here or in Redis.
func (p *pump) interrupt(ctx context.Context) {
	p.nudge.raise()
	p.feed.mu.Lock()
	m, blocked := p.member, p.blocked
	p.feed.mu.Unlock()
	if m != nil && blocked && p.feed.target.link.store.Ring(ctx, m.Member) != nil && p.feed.fetching.Err() != nil {
		p.hangUp()
	}
}

func (p *pump) hangUp() {
	if m := p.current(); m != nil {
		m.reader.Close()
	}
}
