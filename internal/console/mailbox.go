package console

import (
	"cmp"
	"context"
	"fmt"
	"net/url"

	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/internal/address"
	"github.com/eilbote/eilbote/internal/admin"
	"github.com/eilbote/eilbote/message"
)

// A mailbox names a queue, or one subscription of a topic, by its physical name.
type mailbox struct {
	Broker       string `json:"broker"`
	Name         string `json:"name"`
	Subscription string `json:"subscription"`

	topic  bool
	stored message.Destination // as its Status names it
}

func mailboxOf(s admin.Status, subscription string) mailbox {
	return mailbox{Broker: s.Broker, Name: s.Destination.Name(), Subscription: subscription, topic: s.Topic, stored: s.Destination}
}

func (m mailbox) destination() message.Destination {
	return message.Destination(address.Physical(m.Broker, m.Name, m.topic))
}

// mailbox returns the one that a query names, if it exists. So no request creates a destination.
func (s *server) mailbox(ctx context.Context, query url.Values) (mailbox, error) {
	m := mailbox{Broker: cmp.Or(query.Get("broker"), admin.DefaultBroker), Name: query.Get("name"), Subscription: query.Get("subscription")}
	if err := address.CheckName("destination", m.Name); err != nil {
		return m, badInput(err)
	}
	status, err := s.client.Status(ctx, m.destination())
	if err != nil {
		return m, err
	}
	for _, report := range status.Mailboxes {
		if report.Subscription == m.Subscription {
			return mailboxOf(status, m.Subscription), nil
		}
	}
	return m, fmt.Errorf("%s has no subscription %.200q: %w", status.Destination, m.Subscription, broker.ErrNotFound)
}
