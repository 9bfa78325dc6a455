package message

import (
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/eilbote/eilbote/internal/address"
	"github.com/eilbote/eilbote/internal/intent"
)

const (
	defaultPriority = 4
	maxPriority     = 9
	maxHeaderBytes  = 1024
)

// A Header is what every message says about itself. Sending sets ID, Destination,
// Timestamp, DeliveryTime, Expiration, ConversationID and CausationID, whatever they held.
type Header struct {
	// ID is unique and ordered by time. A message keeps it through
	// redelivery, the outbox, the dead queue and replay.
	ID string
	// Destination is where the message was sent.
	Destination Destination
	// Type is what the sender set with WithType, or else what a [Typed] body says.
	Type string
	// CorrelationID links the message to another. In a reply it is the request's ID.
	CorrelationID string
	// ReplyTo is where the sender wants an answer, or zero.
	ReplyTo Destination
	// Group is the key among whose messages this one is handled in order, or "".
	Group string
	// Priority runs from 0 to 9, the most urgent. The default is 4.
	Priority int
	// Timestamp is when the message was sent.
	Timestamp time.Time
	// DeliveryTime is the earliest time at which a consumer gets the message.
	DeliveryTime time.Time
	// Expiration is when the message stops being delivered. Zero means never.
	Expiration time.Time
	// DeliveryCount is 1 on the first delivery and grows with each redelivery.
	DeliveryCount int
	// Timer is the name that the sender gave with WithTimer, or "".
	Timer string
	// ConversationID is the ID of the message that began the chain of handlers and
	// sends that led to this one. It is the message's own ID if it began the chain.
	ConversationID string
	// CausationID is the ID of the message whose handler sent this one, or "".
	CausationID string
}

// carrier gives the embedded field an unexported name.
type carrier = intent.Carrier

// A Message is a header, properties and an encoded body. Any number of
// goroutines may read, decode and forward one that none of them changes.
type Message struct {
	Header
	// Properties is nil if there are none.
	Properties Properties
	// ContentType says how Body is encoded, and so which kind of body it is.
	ContentType string
	Body        []byte

	carrier
}

// New builds a message as Send would, and refuses one that Send would refuse
// for its header or properties. A nil body makes an empty message, a string is
// text, []byte is bytes, [Map] and [Stream] keep their values' types, and
// anything else is an object: JSON, unless [WithCodec] says otherwise. A []byte
// is not copied. A nil pointer is an error.
//
// A body that is a Message, or points to or embeds one, is forwarded. The new
// message shares its Body, starts from a copy of its properties, Type,
// CorrelationID, ReplyTo, Group and Priority and of the options that New built
// it with, and leaves it unchanged. So a received message brings no timer along.
//
// Options apply in order, so the last of a kind wins.
func New(body any, options ...Option) (*Message, error) {
	return new(Message).build(body, options) // small enough to inline, so that a send keeps its message on the stack
}

func (m *Message) build(body any, options []Option) (*Message, error) {
	m.Priority = defaultPriority
	source, forwarding := body.(forwardable)
	if forwarding {
		if err := m.forward(source); err != nil {
			return nil, err
		}
	}
	var codec Codec
	hasType := m.Type != ""
	for i := range options {
		if err := options[i].apply(m); err != nil {
			return nil, err
		}
		if options[i].setting == setCodec {
			codec = options[i].codec
		}
		hasType = hasType || options[i].setting == setType
	}
	if !hasType {
		var err error
		if m.Type, err = typeOf(body); err != nil {
			return nil, err
		}
	}
	if !forwarding {
		if err := m.encode(body, codec); err != nil {
			return nil, err
		}
	}
	if err := m.checkHeader(); err != nil {
		return nil, err
	}
	if err := m.checkTimer(); err != nil {
		return nil, err
	}
	if err := m.Properties.normalize(); err != nil {
		return nil, err
	}
	return m, nil
}

// forwardable is met by Message, *Message and whatever embeds either.
type forwardable interface{ original() Message }

func (m Message) original() Message { return m }

func (m *Message) forward(source forwardable) error {
	from, ok := originalOf(source)
	if !ok {
		return fmt.Errorf("the %T to forward is nil or holds a nil message: pass a message, or plain nil for an empty one", source)
	}
	m.Type, m.CorrelationID, m.ReplyTo = from.Type, from.CorrelationID, from.ReplyTo
	m.Group, m.Priority = from.Group, from.Priority
	m.ContentType, m.Body, m.carrier = from.ContentType, from.Body, from.carrier
	if len(from.Properties) > 0 {
		m.Properties = maps.Clone(from.Properties)
	}
	return nil
}

// originalOf fails if any pointer on the way to the embedded Message is nil,
// which a promoted method reveals only by panicking.
func originalOf(source forwardable) (m Message, ok bool) {
	defer func() { ok = recover() == nil }()
	return source.original(), true
}

func (m *Message) checkHeader() error {
	if m.Priority < 0 || m.Priority > maxPriority {
		return fmt.Errorf("the priority %d is out of range: use 0 to %d", m.Priority, maxPriority)
	}
	if !m.ReplyTo.IsZero() {
		if err := address.CheckDestination(m.ReplyTo.Name()); err != nil {
			return fmt.Errorf("invalid ReplyTo: %w", err)
		}
	}
	return errors.Join(
		checkLength("type", m.Type),
		checkLength("correlation ID", m.CorrelationID),
		checkLength("group", m.Group),
		checkLength("content type", m.ContentType),
		checkLength("dedupe key", intent.Of(m).DedupeKey),
	)
}

func checkLength(what, value string) error {
	if len(value) > maxHeaderBytes {
		return fmt.Errorf("the %s has %d bytes: shorten it to %d", what, len(value), maxHeaderBytes)
	}
	return nil
}
