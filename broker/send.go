package broker

import (
	"context"
	"iter"
	"slices"

	"github.com/eilbote/eilbote/message"
)

// Send returns once the broker, or the transaction in ctx, has the message. The
// body is what message.New takes: a *message.Message or *Received is forwarded
// under a new ID, with its body, properties, Type, CorrelationID, ReplyTo, Group
// and Priority. A destination is created at its first use.
//
// Concurrent sends share their round trips. Send outlasts an outage of about ten
// seconds, unless ctx ends first. After any error but ErrUnknown, the message
// has not been stored.
func (c *Client) Send(ctx context.Context, to message.Destination, body any, options ...message.Option) (message.Header, error) {
	return c.engine().Send(ctx, to, body, options...)
}

// SendAll sends in order at batch speed, in bounded memory, and returns how many
// messages were accepted before any error. It may have drawn more than that from
// the sequence; after ErrUnknown, some of those may have been stored.
func (c *Client) SendAll(ctx context.Context, to message.Destination, messages iter.Seq[*message.Message]) (int, error) {
	return c.engine().SendAll(ctx, to, messages)
}

// A Producer is an immutable destination with default options.
type Producer struct {
	client   *Client
	to       message.Destination
	defaults []message.Option
}

// Producer returns a Producer. Its sends report what is wrong with the arguments.
func (c *Client) Producer(to message.Destination, defaults ...message.Option) Producer {
	return Producer{client: c, to: to, defaults: slices.Clip(slices.Clone(defaults))}
}

// Send is Client.Send. Its options win over the producer's.
func (p Producer) Send(ctx context.Context, body any, options ...message.Option) (message.Header, error) {
	return p.client.Send(ctx, p.to, body, append(p.defaults, options...)...)
}
