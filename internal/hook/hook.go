// Package hook runs the functions with which an application sees and changes each
// message that it sends or is given.
package hook

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"runtime/debug"
	"slices"

	"github.com/eilbote/eilbote/internal/blame"
	"github.com/eilbote/eilbote/message"
)

// A Hook is a broker.Hook.
type Hook struct {
	Send    func(ctx context.Context, m *message.Message) error
	Receive func(ctx context.Context, m *message.Message) error
}

// A Chain is the hooks of a client. The zero Chain has none.
type Chain struct {
	send, receive []step // each in the order in which it runs
	log           *slog.Logger
}

// A step is one function of a hook.
type step struct {
	name string
	run  func(context.Context, *message.Message) error
}

// NewChain returns a chain that reports panics to log.
func NewChain(hooks []Hook, log *slog.Logger) Chain {
	c := Chain{log: log}
	for i, h := range hooks {
		if h.Send != nil {
			c.send = append(c.send, step{fmt.Sprint("send hook ", i+1), h.Send})
		}
		if h.Receive != nil {
			c.receive = append(c.receive, step{fmt.Sprint("receive hook ", i+1), h.Receive})
		}
	}
	slices.Reverse(c.receive)
	return c
}

// An Error is the failure of a hook. What it wraps says nothing about the broker.
type Error struct {
	hook  string
	cause error
}

func (e *Error) Error() string { return e.hook + ": " + e.cause.Error() }
func (e *Error) Unwrap() error { return e.cause }

// Send returns what the hooks make of a message from message.New, checked as that checks
// it. They may change m, but not the bytes of its body, which can be the caller's.
func (c *Chain) Send(ctx context.Context, to message.Destination, m *message.Message) (*message.Message, error) {
	m.Body = bytes.Clone(m.Body)
	for _, s := range c.send {
		m.Destination = to
		if err := c.run(ctx, s, m); err != nil {
			return nil, err
		}
	}
	checked, err := message.New(m)
	if err != nil {
		return nil, fmt.Errorf("after the send hooks: %w", err)
	}
	return checked, nil
}

// SeesSends reports whether there is a send hook.
func (c *Chain) SeesSends() bool { return len(c.send) > 0 }

// SeesReceives reports whether any hook has a Receive.
func (c *Chain) SeesReceives() bool { return len(c.receive) > 0 }

// Receive turns a message that nobody else has from its stored form into its clear one.
func (c *Chain) Receive(ctx context.Context, m *message.Message) error {
	for _, s := range c.receive {
		if err := c.run(ctx, s, m); err != nil {
			return err
		}
	}
	return nil
}

// run calls a hook, which may add a property without making the map.
func (c *Chain) run(ctx context.Context, s step, m *message.Message) (err error) {
	defer func() {
		if r := recover(); r != nil {
			c.log.ErrorContext(ctx, "a hook panicked", "hook", s.name, "panic", r, "stack", string(debug.Stack()))
			err = fmt.Errorf("panic: %v", r)
		}
		if err != nil {
			err = &Error{s.name, blame.SafeError(err)}
		}
		if len(m.Properties) == 0 {
			m.Properties = nil
		}
	}()
	if m.Properties == nil {
		m.Properties = message.Properties{}
	}
	return s.run(ctx, m)
}
