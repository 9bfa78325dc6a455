package rig

import (
	"errors"

	"github.com/stretchr/testify/require"

	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/message"
)

// A Consumer is a broker.Consumer that ends with its client.
type Consumer struct {
	*broker.Consumer
	rig *Rig
}

// Consume opens a consumer.
func (r *Rig) Consume(config broker.ConsumerConfig) Consumer {
	r.t.Helper()
	consumer, err := r.Client.Consumer(r.Context(), config)
	require.NoError(r.t, err)
	return Consumer{Consumer: consumer, rig: r}
}

// Queue opens a consumer of a whole queue.
func (r *Rig) Queue(queue message.Destination) Consumer {
	r.t.Helper()
	return r.Consume(broker.ConsumerConfig{Destination: queue})
}

// Select opens a consumer of a queue with a selector.
func (r *Rig) Select(queue message.Destination, selector string) Consumer {
	r.t.Helper()
	return r.Consume(broker.ConsumerConfig{Destination: queue, Selector: selector})
}

// Subscribe opens a consumer of a topic.
func (r *Rig) Subscribe(topic message.Destination, name string, mode broker.Mode) Consumer {
	r.t.Helper()
	return r.Consume(broker.ConsumerConfig{Destination: topic, Subscription: name, Mode: mode})
}

// Hold waits for a message and leaves it unacknowledged.
func (c Consumer) Hold() *broker.Received {
	c.rig.t.Helper()
	m, err := c.Receive(c.rig.Context())
	require.NoError(c.rig.t, err)
	return m
}

// Take waits for a message and acknowledges it.
func (c Consumer) Take() *broker.Received {
	c.rig.t.Helper()
	m := c.Hold()
	require.NoError(c.rig.t, m.Ack(c.rig.Context()))
	return m
}

// Text is the body of Take's message.
func (c Consumer) Text() string {
	c.rig.t.Helper()
	return string(c.Take().Body)
}

// Drain acknowledges all that is ready, and returns the bodies.
func (c Consumer) Drain() []string {
	c.rig.t.Helper()
	var texts []string
	for {
		m, err := c.ReceiveNoWait(c.rig.Context())
		if errors.Is(err, broker.ErrNoMessage) {
			return texts
		}
		require.NoError(c.rig.t, err)
		require.NoError(c.rig.t, m.Ack(c.rig.Context()))
		texts = append(texts, string(m.Body))
	}
}

// Leave closes the consumer.
func (c Consumer) Leave() {
	c.rig.t.Helper()
	require.NoError(c.rig.t, c.Close(c.rig.Context()))
}
