package store

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/eilbote/eilbote/internal/address"
)

// A Member is one connection of a consumer to one mailbox. Its lease covers
// every entry that is pending under its name.
type Member struct {
	Mailbox
	Name string // from MemberName
}

// formatSuffix ends the name of each member but those of the first release.
const formatSuffix = ".f2"

// MemberName returns the name of a consumer's nth member.
func MemberName(consumer string, n int) string {
	return consumer + "." + strconv.Itoa(n) + formatSuffix
}

// Limits bound the deliveries of a mailbox over all processes. Zero is no limit.
type Limits struct {
	Concurrency int
	Rate        int
	Per         time.Duration
	EachGroup   Rate // needs storage format 2
}

// A Role says what a join may do to a subscription whose consumers have another selector.
type Role string

// The roles.
const (
	AsConsumer Role = "consumer" // is refused
	AsListener Role = "listener" // adds its selector, also if it is refused for another reason
	AsStandby  Role = "standby"  // only adds its selector, and is always refused
)

// Terms are what a member asks of its mailbox.
type Terms struct {
	Topic      bool
	Partitions int
	Mode       Mode
	Role       Role
	Selector   string   // of a topic's subscription
	AlsoKeep   []string // further selectors whose matches the subscription is to keep
	Expected   []string // selectors to keep for one lease, if no consumer has joined yet
	Limits     Limits
	SQL        bool          // it commits SQL before it acknowledges
	Backfill   time.Duration // a new subscription starts with the retained messages of this long ago
	Label      string        // for people
}

// Joined is the answer to Join.
type Joined struct {
	Now       int64    // the server's time
	Created   bool     // the subscription is new
	Selectors []string // of its consumers, if they differ
}

// Join adds a member. Until sweepUntil, it expels members that would block this one
// and whose lease has run out. It fails with ErrStale or a TakenError. With the
// latter, Joined is valid too.
func (s *Store) Join(ctx context.Context, m Member, lease time.Duration, sweepUntil int64, t Terms) (Joined, error) {
	consumer, _, _ := strings.Cut(m.Name, ".")
	terms := fmt.Sprintf("%s %d %d %d ", flag(t.Mode == Exclusive), t.Limits.Concurrency, t.Limits.Rate, t.Limits.Per.Milliseconds())
	if each := t.Limits.EachGroup; each.Limit > 0 {
		terms += fmt.Sprintf("g=%d/%d ", each.Limit, each.Per.Milliseconds())
	}
	terms += t.Label
	r, err := s.runAndWait(ctx, joinScript, m.Shard, joinArgs{
		Kind: address.Kind(t.Topic), Partitions: max(1, t.Partitions), Version: newToken(),
		Subscription: m.Subscription, Mode: string(t.Mode), Selector: t.Selector,
		Consumer: consumer, Member: m.Name, Role: string(t.Role), Terms: terms, CommitsSQL: t.SQL,
		Lease: lease, SweepUntil: sweepUntil,
		Wanted: listSelectors(append([]string{t.Selector}, t.AlsoKeep...)), Expected: listSelectors(t.Expected), Backfill: t.Backfill,
	})
	if err != nil {
		return Joined{}, err
	}
	var taken error
	if r.status == "taken" {
		taken = &TakenError{Reason: r.text()}
	}
	return Joined{Now: s.observe(r), Created: r.int() == 1, Selectors: listedSelectors(r.text())}, r.endAs(taken)
}

// Withdraw takes back the selector that a consumer added when it was refused.
func (s *Store) Withdraw(ctx context.Context, m Mailbox, consumer string) error {
	args := withdrawArgs{Subscription: m.Subscription, Consumer: consumer, Version: newToken()}
	return statusOnly(s.runNoWait(ctx, withdrawScript, m.Shard, args))
}

// Leave ends a member's reads and gives back the entries that it holds, except those
// whose Place is in keep. If keep is empty, the member is removed.
func (s *Store) Leave(ctx context.Context, m Member, keep []string) error {
	args := leaveArgs{Subscription: m.Subscription, Member: m.Name, Version: newToken(), Keep: keep}
	for {
		r, err := s.runNoWait(ctx, leaveScript, m.Shard, args)
		if err := statusOnly(r, err); err != nil || r.status != "more" {
			return err
		}
	}
}

// Ring ends a member's blocking read.
func (s *Store) Ring(ctx context.Context, m Member) error {
	return statusOnly(s.runNoWait(ctx, ringScript, m.Shard, ringArgs{Subscription: m.Subscription, Member: m.Name}))
}

// RunAlone notes that a crash from now on counts against the entry. It fails
// with ErrGone if the member no longer holds it.
func (s *Store) RunAlone(ctx context.Context, m Member, e *Entry) error {
	args := aloneArgs{Subscription: m.Subscription, Member: m.Name, Lane: e.Lane, ID: e.ID}
	return statusOnly(s.runNoWait(ctx, aloneScript, m.Shard, args))
}

// Unsettled returns the first bytes of each message in a mailbox that is in
// doubt or has been leased for long. It fails with ErrBusy if they are too many.
func (s *Store) Unsettled(ctx context.Context, m Mailbox, long time.Duration) ([]string, error) {
	r, err := s.runAndWait(ctx, unsettledScript, m.Shard, unsettledArgs{Subscription: m.Subscription, LeasedFor: long})
	if err != nil {
		return nil, err
	}
	s.observe(r)
	return r.texts(), r.end()
}
