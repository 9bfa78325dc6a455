package listener

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/eilbote/eilbote/internal/blame"
	"github.com/eilbote/eilbote/internal/engine/consume"
	"github.com/eilbote/eilbote/internal/intent"
	"github.com/eilbote/eilbote/internal/telemetry"
	"github.com/eilbote/eilbote/internal/txn"
	"github.com/eilbote/eilbote/message"
)

// overrunGrace is how long past its timeout a handler may take to return. Then
// its message goes on without it.
const overrunGrace = 2 * time.Second

var errExited = errors.New("the handler ended its goroutine")

// A call is one run of a handler.
type call struct {
	*worker
	batch     []*consume.Delivery
	logged    telemetry.Delivery
	caused    intent.Caused
	scope     blame.Scope
	tx        *txn.Tx // nil under NotSupported
	op        telemetry.Op
	finished  atomic.Bool
	giveUp    sync.WaitGroup // for abandon
	abandoned bool           // the handler has overrun or ended its goroutine, so the worker cannot rerun the batch
}

func (w *worker) call(batch []*consume.Delivery, attempts []attempt) {
	c, l := &call{worker: w, batch: batch}, w.listener
	refs := make([]telemetry.Ref, 0, 1)
	for _, d := range batch {
		refs = append(refs, d.Ref())
	}
	destination, subscription := batch[0].Source()
	c.logged = telemetry.Delivery{Context: batch[0].Context(), Listener: l.Name, MessageID: attempts[0].message.ID}
	var ctx context.Context
	ctx, c.op = l.container.client.Telemetry().Process(&c.logged, l.Name, destination, subscription, refs)
	if m := attempts[0].message; len(attempts) == 1 {
		c.caused = intent.Caused{Context: ctx, Cause: intent.Cause{ID: m.ID, ConversationID: m.ConversationID}}
		ctx = &c.caused
	}
	if l.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, l.Timeout)
		defer cancel()
	}
	c.scope.Source = destination
	c.scope.Context, ctx = ctx, &c.scope
	if l.Transaction != NotSupported {
		c.tx = l.container.transactions.Begin(ctx, l.inbox != nil, batch)
		ctx = c.tx
	}
	if l.Timeout > 0 {
		c.giveUp.Add(1)
		defer time.AfterFunc(l.Timeout+overrunGrace, c.abandon).Stop()
	}
	c.invoke(ctx, attempts)
}

func (c *call) invoke(ctx context.Context, attempts []attempt) {
	err := errExited
	defer func() {
		if r := recover(); r != nil {
			c.log.ErrorContext(ctx, "the handler panicked", "panic", r, "stack", string(debug.Stack()))
			err = fmt.Errorf("panic: %v", r)
		}
		err = blame.SafeError(err)
		exited := errors.Is(err, errExited)
		if errors.Is(ctx.Err(), context.DeadlineExceeded) && (err == nil || errors.Is(err, context.DeadlineExceeded)) {
			err = c.timeout()
		}
		if c.finished.Swap(true) {
			c.giveUp.Wait()
			return
		}
		c.abandoned = exited
		c.finish(err)
	}()
	if refused := c.receive(ctx, attempts); refused != nil {
		err = refused
		return
	}
	err = c.intercept(ctx, c.container.interceptors, attempts)
}

func (c *call) intercept(ctx context.Context, interceptors []Interceptor, attempts []attempt) error {
	if len(interceptors) == 0 {
		return c.endpoint.handle(ctx, attempts)
	}
	messages := make([]*message.Message, len(attempts))
	for i, a := range attempts {
		messages[i] = a.message
	}
	return interceptors[0](ctx, Call{Listener: c.Name, Messages: messages}, func(ctx context.Context) error {
		return c.intercept(ctx, interceptors[1:], attempts)
	})
}

func (c *call) timeout() error {
	return fmt.Errorf("the handler ran past its timeout of %s: %w", c.Timeout, context.DeadlineExceeded)
}

// abandon fails an attempt whose handler ignores its context, and lets other workers
// have what this one had yet to run.
func (c *call) abandon() {
	defer c.giveUp.Done()
	if c.finished.Swap(true) {
		return
	}
	c.overrun.Store(true)
	c.abandoned = true
	c.finish(c.timeout())
	c.releasePending()
	c.exitGate()
}

// finish commits or rolls back. It ends the deliveries, except those that it leaves
// to the worker to run again.
func (c *call) finish(err error) {
	if c.tx != nil {
		if c.backpressure.IsActive() {
			c.backpressure.NoteSends(c.tx.Targets())
		}
		err = c.tx.Finish(err)
	} else if err == nil {
		for _, d := range c.batch {
			consume.Settle(d.Ack())
		}
	}
	refused, partly := errors.AsType[*partlyRefusedError](err)
	switch {
	case err == nil:
		c.op.End(nil)
		c.progress.noteSuccess()
	case errors.Is(err, txn.ErrDuplicate): // those that are no duplicates run again
		c.op.End(nil)
		c.pending.pushFront(c.batch)
	case partly:
		c.op.End(err)
		c.pending.pushFront(refused.isolate(c.batch)...)
	default:
		c.op.End(err)
		c.judge(err)
	}
}
