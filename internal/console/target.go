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

func (m mailbox) address() mailbox { return m }

func (m mailbox) destination() message.Destination {
	return message.Destination(address.Physical(m.Broker, m.Name, m.topic))
}

// A destination is a queue or a topic, as it was when a request named it.
type destination struct{ admin.Status }

func (d destination) address() mailbox { return mailboxOf(d.Status, "") }

func (d destination) physical() message.Destination { return d.address().destination() }

// destination returns the one that a query names, if it exists. So no request creates one.
func (s *server) destination(ctx context.Context, query url.Values) (destination, error) {
	named := mailbox{Broker: cmp.Or(query.Get("broker"), admin.DefaultBroker), Name: query.Get("name")}
	if err := address.CheckName("destination", named.Name); err != nil {
		return destination{}, badInput(err)
	}
	status, err := s.client.Status(ctx, named.destination())
	return destination{status}, err
}

// mailbox returns the one that a query names, if it exists.
func (s *server) mailbox(ctx context.Context, query url.Values) (mailbox, error) {
	d, err := s.destination(ctx, query)
	if err != nil {
		return mailbox{}, err
	}
	subscription := query.Get("subscription")
	for _, report := range d.Mailboxes {
		if report.Subscription == subscription {
			return mailboxOf(d.Status, subscription), nil
		}
	}
	return mailbox{}, fmt.Errorf("%s has no subscription %.200q: %w", d.Destination, subscription, broker.ErrNotFound)
}
