package admin

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/oklog/ulid/v2"

	"github.com/eilbote/eilbote/internal/engine/catalog"
	"github.com/eilbote/eilbote/internal/engine/commit"
	"github.com/eilbote/eilbote/internal/store"
	"github.com/eilbote/eilbote/message"
)

// ErrOldProcess is why a group cannot be paused or limited while a process of the first release is connected.
var ErrOldProcess = catalog.ErrOldProcess

// SetGroupPaused stops or resumes the deliveries of one group in all processes. Resuming
// also releases a group that a death holds.
func (a *Admin) SetGroupPaused(ctx context.Context, d message.Destination, subscription, group string, paused bool) error {
	var feature string
	if paused {
		feature = "pausing a group"
	}
	return a.changeGroup(ctx, d, subscription, group, store.PauseGroup(paused), feature)
}

// UnpauseGroup undoes a group's pause. If a death holds the group, it stays held.
func (a *Admin) UnpauseGroup(ctx context.Context, d message.Destination, subscription, group string) error {
	return a.changeGroup(ctx, d, subscription, group, store.UnpauseGroup(), "")
}

// ErrNotHolder is why ReleaseGroup refuses.
var ErrNotHolder = errors.New("does not hold the group")

// ReleaseGroup lets a group go on without the dead message that holds it, and leaves a pause alone.
// It fails with ErrNotHolder unless that message has the given ID, so a repeat releases no later hold.
func (a *Admin) ReleaseGroup(ctx context.Context, d message.Destination, subscription, group, heldBy string) error {
	rules, err := a.GroupRules(ctx, d, subscription)
	if err != nil {
		return err
	}
	holder, err := ulid.Parse(heldBy)
	if err != nil || rules[group].HeldBy != heldBy {
		return fmt.Errorf("the message %.100q %w %.100q: it may have been released, replayed or dropped", heldBy, ErrNotHolder, group)
	}
	return a.changeGroup(ctx, d, subscription, group, store.ReleaseGroup(holder), "")
}

// LimitGroup gives one group a rate in place of the listeners' GroupRate. A Limit of 0 lifts
// it, and a negative one restores the listeners' own.
func (a *Admin) LimitGroup(ctx context.Context, d message.Destination, subscription, group string, rate Rate) error {
	if rate.Limit < 0 {
		return a.changeGroup(ctx, d, subscription, group, store.LimitGroup(rate), "")
	}
	if err := (LimitChange{Rate: &rate}).Check(); err != nil {
		return err
	}
	return a.changeGroup(ctx, d, subscription, group, store.LimitGroup(rate), "a rate for one group")
}

// changeGroup takes the name of the feature if the first release would get the change wrong.
func (a *Admin) changeGroup(ctx context.Context, d message.Destination, subscription, group string, change store.GroupChange, feature string) error {
	if err := CheckGroup(group); err != nil {
		return err
	}
	m, err := a.findOrCreate(ctx, d, subscription)
	if err != nil {
		return err
	}
	b, part := m.target.Broker, m.partOf(group)
	err = b.Retry(ctx, func(ctx context.Context) error {
		if feature != "" {
			if err := b.RequireNewFormat(ctx, feature); err != nil {
				return err
			}
		}
		return b.Store.ChangeGroup(ctx, part, group, change)
	})
	if errors.Is(err, store.ErrGone) {
		return noSubscription(m.target.Name, part.Subscription)
	}
	return err
}

// CheckGroup reports why a text cannot be the key of a group.
func CheckGroup(group string) error {
	if group == "" {
		return errors.New("the group is empty: give the key that its messages were sent with")
	}
	_, err := message.New(nil, message.WithGroup(group))
	return err
}

// partOf returns the partition of the mailbox that has a group.
func (m mailbox) partOf(group string) store.Mailbox {
	return m.parts[commit.PartitionOf(group, len(m.parts))]
}

// PurgeGroup removes one group's messages, except one in flight, and tells progress the
// running count. The group stays paused, limited or held.
func (a *Admin) PurgeGroup(ctx context.Context, d message.Destination, subscription, group string, progress func(int64)) (int64, error) {
	if err := CheckGroup(group); err != nil {
		return 0, err
	}
	m, err := a.find(ctx, d, subscription)
	if err != nil || len(m.parts) == 0 {
		return 0, err
	}
	m.parts = []store.Mailbox{m.partOf(group)}
	var behind int64
	tell := func(more int64) {
		if progress != nil {
			progress(behind + more)
		}
	}
	// Stopping at about as many as there were keeps a busy sender from making this endless.
	for more := true; more && behind <= m.report.Behind; {
		var n int64
		n, more, err = m.target.Broker.Store.PurgeBehind(ctx, m.parts[0], group)
		behind += n
		tell(0)
		if err != nil {
			return behind, err
		}
	}
	// No index leads to the group's head, or to its delayed messages.
	rest, err := a.remove(ctx, m.messages(ctx, nil), removal{
		progress: tell, unitFor: func(s *Stored) (commit.Unit, bool) { return s.purge(), s.Group == group },
	})
	return behind + rest, err
}

// GroupRules returns, by name, the groups of a mailbox that are paused, held or have a rate of
// their own. It reads no message.
func (a *Admin) GroupRules(ctx context.Context, d message.Destination, subscription string) (map[string]GroupRules, error) {
	m, err := a.find(ctx, d, subscription)
	if err != nil {
		return nil, err
	}
	return m.groupRules(ctx)
}

func (m mailbox) groupRules(ctx context.Context) (map[string]GroupRules, error) {
	all := map[string]GroupRules{}
	if m.report.Held+m.report.Ruled == 0 {
		return all, nil
	}
	for _, part := range m.parts {
		rules, err := m.target.Broker.Store.GroupRules(ctx, part)
		if err != nil {
			return nil, err
		}
		maps.Copy(all, rules)
	}
	return all, nil
}

// deaths has the IDs of dead messages that have a group, by the mailbox in which they died.
type deaths map[origin]map[ulid.ULID]bool

type origin struct {
	destination  message.Destination
	subscription string
}

func (d deaths) add(s *Stored) {
	if !s.envelope.IsDead() || s.Group == "" {
		return
	}
	t, err := s.target.Broker.ParseTarget(s.envelope.Origin)
	if err != nil {
		return // it is on a broker that this process does not know; doctor names a group that stays held
	}
	from := origin{t.Stored(nil), t.Subscription}
	if d[from] == nil {
		d[from] = map[ulid.ULID]bool{}
	}
	d[from][s.envelope.ULID] = true
}

// releaseGroups lets the groups go on that are held by one of the dropped messages.
func (a *Admin) releaseGroups(ctx context.Context, dropped deaths) error {
	var errs []error
	for from, ids := range dropped {
		if err := a.releaseGroupsIn(ctx, from, ids); err != nil && !catalog.IsEnded(err) {
			errs = append(errs, fmt.Errorf("dropped messages may still hold groups of %s, which `eilbote group resume` releases: %w", from.destination, err))
		}
	}
	return errors.Join(errs...)
}

func (a *Admin) releaseGroupsIn(ctx context.Context, from origin, dropped map[ulid.ULID]bool) error {
	all, err := a.GroupRules(ctx, from.destination, from.subscription)
	if err != nil {
		return err
	}
	for group, rules := range all {
		holder, err := ulid.Parse(rules.HeldBy)
		if err != nil || !dropped[holder] {
			continue
		}
		if err := a.changeGroup(ctx, from.destination, from.subscription, group, store.ReleaseGroup(holder), ""); err != nil {
			return err
		}
	}
	return nil
}
