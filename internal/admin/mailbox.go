package admin

import (
	"context"
	"fmt"

	"github.com/eilbote/eilbote/internal/engine/catalog"
	"github.com/eilbote/eilbote/internal/store"
	"github.com/eilbote/eilbote/message"
)

// A mailbox is a queue or one subscription, as find saw it.
type mailbox struct {
	target catalog.Target  // with the stored kind
	parts  []store.Mailbox // one per partition; none for a queue that was never used
	report MailboxReport   // summed over the parts

	mayRepeat bool // browsing saves the memory that keeps a message from coming twice
}

// find looks a mailbox up. It fails with ErrNotFound, except for a queue that was
// never used.
func (a *Admin) find(ctx context.Context, d message.Destination, subscription string) (mailbox, error) {
	t, err := a.client().Catalog().ResolveOpen(d)
	if err != nil {
		return mailbox{}, err
	}
	s, name, err := a.mailboxStatus(ctx, t, subscription)
	switch {
	case catalog.IsEnded(err) && !t.Topic && !t.Temporary:
		return mailbox{target: t}, nil
	case err != nil:
		return mailbox{}, err
	case len(s.Mailboxes) == 0:
		return mailbox{}, noSubscription(t.Name, name)
	}
	t.Topic = s.Topic
	m := mailbox{target: t, parts: make([]store.Mailbox, s.Partitions), report: s.Mailboxes[0]}
	for partition := range m.parts {
		m.parts[partition] = store.Mailbox{Shard: t.Broker.Store.Shard(t.Name, partition), Subscription: name}
	}
	addCounts(m.report.Dropped, s.Dropped)
	return m, nil
}

// findOrCreate is find, but first creates a destination that was never used.
func (a *Admin) findOrCreate(ctx context.Context, d message.Destination, subscription string) (mailbox, error) {
	t, err := a.client().Catalog().ResolveOpen(d)
	if err != nil {
		return mailbox{}, err
	}
	root, err := t.AwaitRoot(ctx, t.Topic)
	if err != nil {
		return mailbox{}, err
	}
	for partition := 1; partition < root.Partitions; partition++ {
		if _, err := t.Partition(ctx, partition, t.Topic); err != nil {
			return mailbox{}, err
		}
	}
	return a.find(ctx, d, subscription)
}

// Mailbox reports on one mailbox. A queue that was never used is empty, and the
// subscription of a queue is ignored. The counters of the destination as a whole
// are added to the mailbox's own.
func (a *Admin) Mailbox(ctx context.Context, d message.Destination, subscription string) (MailboxReport, error) {
	m, err := a.find(ctx, d, subscription)
	return m.report, err
}

// mailboxStatus reports on one mailbox, and returns its name: the subscription for a
// topic, and "" for a queue. A kind that configuration has stored wins over the target's.
func (a *Admin) mailboxStatus(ctx context.Context, t catalog.Target, subscription string) (Status, string, error) {
	sub := subscription
	if !t.Topic {
		sub = ""
	}
	s, err := a.status(ctx, t.Destination, scope{subscription: &sub})
	switch {
	case err != nil || s.Topic == t.Topic:
		return s, sub, err
	case !s.Configured:
		return s, sub, catalog.WrongKind(t.Name, s.Topic)
	default:
		t.Topic = s.Topic
		return a.mailboxStatus(ctx, t, subscription)
	}
}

func noSubscription(topic, subscription string) error {
	if subscription == "" {
		return fmt.Errorf("%q is a topic: name one of its subscriptions: %w", topic, catalog.ErrNotFound)
	}
	return fmt.Errorf("the topic %q has no subscription %q: %w", topic, subscription, catalog.ErrNotFound)
}
