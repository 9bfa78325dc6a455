package listener

import (
	"context"
	"reflect"

	"github.com/eilbote/eilbote/internal/overlay"
	"github.com/eilbote/eilbote/message"
)

// A Handler handles one message at a time, on up to Concurrency goroutines. T is
// what message.Message.Decode accepts; struct{} ignores the body, and
// *message.Message leaves it undecoded.
//
// If a handler has a method Subscribed(context.Context), that is called each time
// its subscription is created anew, so that a cache which a Broadcast feeds can
// flush after a gap.
type Handler[T any] interface {
	Activation() Activation
	OnMessage(ctx context.Context, d *Delivery[T]) error
}

// A BatchHandler handles several messages in one transaction. A batch that fails
// is split, using no attempts, until the culprit fails alone.
type BatchHandler[T any] interface {
	Activation() Activation
	OnMessages(ctx context.Context, batch []*Delivery[T]) error
}

// A Delivery is a message with its body decoded.
type Delivery[T any] struct {
	message.Header
	Properties message.Properties
	Body       T
	// Attempt counts from 1. Unlike DeliveryCount, it leaves out the deliveries
	// that do not count toward MaxAttempts.
	Attempt int
	// LastAttempt says that a failure moves the message to the dead queue.
	LastAttempt bool
}

// An Interceptor wraps every delivery, inside its transaction. Bodies are decoded
// after the last interceptor, so one may replace them.
type Interceptor func(ctx context.Context, call Call, next func(context.Context) error) error

// A Call is what an Interceptor is about to let a handler do.
type Call struct {
	Listener string
	Messages []*message.Message // one, except for a batch handler
}

// An Endpoint is a handler that a Container can drive.
type Endpoint struct {
	activation  Activation
	typeName    string
	batches     bool
	routes      bool // it is a Router
	routeFaults []error
	bodies      []body
	handle      func(ctx context.Context, attempts []attempt) error
	subscribed  func(context.Context)
}

// A body is the Go type into which an endpoint decodes some of its messages. Only a
// router's have a message type or a selector.
type body struct {
	messageType, selector string
	of                    reflect.Type
}

// showsMessages reports whether the endpoint needs more of a message.Message than a Delivery copies.
func (e *Endpoint) showsMessages() bool {
	if e.batches || e.routes {
		return true
	}
	t := e.bodies[0].of
	return t.Kind() == reflect.Pointer && (t.Elem().Kind() == reflect.Pointer || t.Elem() == reflect.TypeFor[message.Message]())
}

// An attempt is one message of a call.
type attempt struct {
	message *message.Message
	number  int
	last    bool
}

// Bind makes an endpoint of a handler. The non-zero fields of an override replace
// the handler's own, so that one type can serve twice.
func Bind[T any](h Handler[T], overrides ...Activation) Endpoint {
	if h == nil {
		return Endpoint{}
	}
	return newEndpoint(h, overrides, false, []body{{of: reflect.TypeFor[T]()}}, func(ctx context.Context, attempts []attempt) error {
		d, err := deliver[T](attempts[0])
		if err != nil {
			return err
		}
		return h.OnMessage(ctx, d)
	})
}

// BindBatch is Bind for a BatchHandler.
func BindBatch[T any](h BatchHandler[T], overrides ...Activation) Endpoint {
	if h == nil {
		return Endpoint{}
	}
	return newEndpoint(h, overrides, true, []body{{of: reflect.TypeFor[T]()}}, func(ctx context.Context, attempts []attempt) (err error) {
		batch := make([]*Delivery[T], len(attempts))
		for i, a := range attempts {
			if batch[i], err = deliver[T](a); err != nil {
				return err
			}
		}
		return h.OnMessages(ctx, batch)
	})
}

func newEndpoint(h interface{ Activation() Activation }, overrides []Activation, batches bool, bodies []body, handle func(context.Context, []attempt) error) Endpoint {
	e := Endpoint{activation: overlay.Apply(h.Activation(), overrides...), typeName: overlay.TypeName(h), batches: batches, bodies: bodies, handle: handle}
	if s, ok := h.(interface{ Subscribed(context.Context) }); ok {
		e.subscribed = s.Subscribed
	}
	return e
}

func deliver[T any](a attempt) (*Delivery[T], error) {
	m := a.message
	d := &Delivery[T]{Header: m.Header, Properties: m.Properties, Attempt: a.number, LastAttempt: a.last}
	if body, ok := any(&d.Body).(*[]byte); ok && len(m.Body) > 0 {
		*body = m.Body // it is this attempt's own copy already
		return d, nil
	}
	return d, m.Decode(&d.Body)
}
