package catalog

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/eilbote/eilbote/internal/address"
	"github.com/eilbote/eilbote/internal/intent"
	"github.com/eilbote/eilbote/internal/store"
	"github.com/eilbote/eilbote/internal/wire"
	"github.com/eilbote/eilbote/message"
)

// Stored returns the target's physical address, for the header of a message that is
// stored on the given broker. It names the target's broker only if that is another.
func (t Target) Stored(on *Broker) message.Destination {
	broker := t.Broker.Name
	if t.Broker == on {
		broker = ""
	}
	return message.Destination(address.Physical(broker, t.Name, t.Topic))
}

// Localize turns a destination that was stored on this broker into one for the client's
// user. If the bare name resolves to the same place, it returns that, which equals
// the value in the user's code. Otherwise it returns a physical address.
func (br *Broker) Localize(stored message.Destination) message.Destination {
	if stored.IsZero() {
		return stored
	}
	a := address.Address(stored)
	broker, bound := cmp.Or(a.Broker(), br.Name), Binding{Broker: DefaultBroker, Name: a.Name()}
	if b := br.Catalog.Bindings[a.Name()]; b != nil {
		bound = *b
	}
	if bound.Broker == broker && bound.Name == a.Name() {
		return message.Destination(address.Logical(a.Name(), a.IsTopic()))
	}
	return message.Destination(address.Physical(broker, a.Name(), a.IsTopic()))
}

// Rebase rewrites a stored destination for a message that changes brokers.
func Rebase(stored message.Destination, from, to *Broker) message.Destination {
	if stored.IsZero() || from == to {
		return stored
	}
	a := address.Address(stored)
	broker := cmp.Or(a.Broker(), from.Name)
	if broker == to.Name {
		broker = ""
	}
	return message.Destination(address.Physical(broker, a.Name(), a.IsTopic()))
}

// Text names the target in something that is stored on the given broker:
// kind:name, then :subscription and @broker where they apply.
func (t Target) Text(on *Broker) string {
	text := t.String()
	if t.Subscription != "" {
		text += ":" + t.Subscription
	}
	if t.Broker != on {
		text += "@" + t.Broker.Name
	}
	return text
}

// ParseTarget is the inverse of Target.Text, for text that was stored on this broker.
func (br *Broker) ParseTarget(text string) (Target, error) {
	rest, broker, elsewhere := strings.Cut(text, "@")
	kind, rest, _ := strings.Cut(rest, ":")
	name, subscription, _ := strings.Cut(rest, ":")
	on := br
	if elsewhere {
		// The writer meant another broker than br. If this process knows br by that
		// name, the two configurations disagree.
		on = br.Catalog.brokers[broker]
		if on == nil || on == br {
			return Target{}, fmt.Errorf("%s is on a broker that this process does not know: add %q to Brokers", text, broker)
		}
	}
	if err := address.CheckDestination(name); err != nil || (kind != "queue" && kind != "topic") {
		return Target{}, fmt.Errorf("%q names no destination", text)
	}
	t := on.Target(name, kind == "topic")
	t.Subscription = subscription
	return t, nil
}

// Decode decodes an entry that was stored on this broker, with its destinations
// localized and the client's decoders attached.
func (br *Broker) Decode(entry *store.Entry) (*wire.Envelope, error) {
	return br.DecodeInto(new(wire.Envelope), entry)
}

// DecodeInto is Decode into an empty envelope, which it returns.
func (br *Broker) DecodeInto(e *wire.Envelope, entry *store.Entry) (*wire.Envelope, error) {
	if err := e.Decode(entry.Data); err != nil {
		return nil, err
	}
	e.Destination, e.ReplyTo, e.DeliveryCount = br.Localize(e.Destination), br.Localize(e.ReplyTo), entry.Deliveries
	*intent.Of(&e.Message) = intent.Intent{Decoders: br.Catalog.Decoders}
	return e, nil
}
