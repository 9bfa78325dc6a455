package catalog

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/eilbote/eilbote/internal/selector"
	"github.com/eilbote/eilbote/internal/store"
	"github.com/eilbote/eilbote/message"
)

// A Partition is one shard of a destination as it was last seen. It never changes,
// except to become stale. A send carries its Version, so Redis refuses one that was
// routed by a partition that is out of date.
type Partition struct {
	store.Description
	Destination *Destination
	Index       int
	Shard       store.Shard
	mailboxes   []string                                 // the names of the subscriptions, sorted; a queue has one, which is empty
	selectors   []Union                                  // in the order of mailboxes; nil if no subscription has a selector
	index       func() *selector.Index[*message.Message] // of selectors; built at the first send
	stale       atomic.Bool
}

func newPartition(d *Destination, index int, description store.Description) *Partition {
	p := &Partition{Description: description, Destination: d, Index: index, Shard: d.Broker.Store.Shard(d.Name, index)}
	if !p.Topic {
		p.mailboxes = []string{""}
	}
	for _, sub := range p.Subscriptions {
		p.mailboxes = append(p.mailboxes, sub.Name)
	}
	for i, sub := range p.Subscriptions {
		if sub.Selector == "" {
			continue
		}
		if p.selectors == nil {
			p.selectors = make([]Union, len(p.mailboxes))
		}
		var err error
		p.selectors[i], err = ParseUnion(sub.Selector)
		if err != nil {
			d.Broker.Catalog.Logger.Warn("a subscription's selector cannot be read, so it gets every message",
				"topic", d.Name, "subscription", sub.Name, "error", err)
		}
	}
	p.index = sync.OnceValue(func() *selector.Index[*message.Message] { return selector.NewIndex[*message.Message](p.selectors) })
	return p
}

// accepts reports whether code may use the partition as the given kind. A kind that
// configuration has set overrules the code.
func (p *Partition) accepts(topic bool) bool { return p.Topic == topic || p.Configured }

// Recipients returns the mailboxes that get a copy of a message. The caller must not
// change the slice.
func (p *Partition) Recipients(t Target, m *message.Message) ([]string, error) {
	if t.Subscription != "" && p.Topic {
		i, found := slices.BinarySearch(p.mailboxes, t.Subscription)
		if !found {
			return nil, fmt.Errorf("subscription %q of %s: %w", t.Subscription, t, ErrNotFound)
		}
		return p.mailboxes[i : i+1], nil
	}
	if p.selectors == nil {
		return p.mailboxes, nil
	}
	var names []string
	for _, i := range p.index().Candidates(m) {
		if p.selectors[i] == nil || p.selectors[i].Matches(m) {
			names = append(names, p.mailboxes[i])
		}
	}
	return names, nil
}

// Invalidate makes the next use of the partition look it up again.
func (p *Partition) Invalidate() { p.stale.Store(true) }

// IsStale reports whether the partition has been invalidated.
func (p *Partition) IsStale() bool { return p.stale.Load() }

// CheckConcurrency refuses a global concurrency that leaves a partition without a share.
func CheckConcurrency(limit, partitions int) error {
	if limit > 0 && limit < partitions {
		return fmt.Errorf("a global concurrency of %d cannot be shared by %d partitions: raise it to %[2]d", limit, partitions)
	}
	return nil
}
