package framework_test

import (
	"context"
	"log/slog"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/fx"

	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/framework"
	"github.com/eilbote/eilbote/internal/testenv"
	"github.com/eilbote/eilbote/listener"
	"github.com/eilbote/eilbote/message"
	"github.com/eilbote/eilbote/tx"
)

func noting(j *journal, text string) listener.Interceptor {
	return func(ctx context.Context, _ listener.Call, next func(context.Context) error) error {
		j.note(text)
		return next(ctx)
	}
}

func TestOneTypeServesTwice(t *testing.T) {
	t.Parallel()
	testenv.Brokers(t, func(t *testing.T, url string) {
		var first, second, names journal
		other := message.Queue("Other")
		s := start(t, on(t, url),
			worker(&first, listener.Activation{Destination: jobs}),
			worker(&second, listener.Activation{Destination: jobs}, listener.Activation{Name: "Second", Destination: other}),
			framework.Intercept(func(ctx context.Context, call listener.Call, next func(context.Context) error) error {
				names.note(call.Listener)
				return next(ctx)
			}))
		s.send(jobs, "a")
		require.Equal(t, []string{"a"}, first.await(t, 1))
		s.send(other, "b")
		require.Equal(t, []string{"b"}, second.await(t, 1))
		require.Equal(t, []string{"Worker", "Second"}, names.read())
	})
}

func TestOptionsApplyInTheOrderWritten(t *testing.T) {
	t.Parallel()
	var changes, calls journal
	step := func(name string) fx.Option {
		return fx.Options(framework.Intercept(noting(&calls, name)), framework.Configure(func(*framework.Config) { changes.note(name) }))
	}
	// Made in another order than they are written, as a package's Module is.
	e, d, c, b, a := step("e"), step("d"), step("c"), step("b"), step("a")
	s := start(t, embedded, a, fx.Module("outer", b, fx.Module("inner", c), d), e, worker(&calls, listener.Activation{Destination: jobs}))
	s.send(jobs, "handler")
	require.Equal(t, []string{"a", "b", "c", "d", "e"}, changes.read())
	require.Equal(t, []string{"a", "b", "c", "d", "e", "handler"}, calls.await(t, 6))
}

type Cache struct{ j *journal }

func (Cache) Activation() listener.Activation {
	return listener.Activation{Destination: message.Topic("Changes"), Mode: broker.Broadcast}
}
func (c Cache) Subscribed(context.Context)                                  { c.j.note("flush") }
func (Cache) OnMessage(context.Context, *listener.Delivery[struct{}]) error { return nil }

func (c Cache) OnMessages(_ context.Context, batch []*listener.Delivery[string]) error {
	for _, d := range batch {
		c.j.note(d.Body)
	}
	return nil
}

func TestSubscribedAndBatchesReachTheHandler(t *testing.T) {
	t.Parallel()
	var j journal
	newCache := func() (Cache, error) { return Cache{&j}, nil }
	s := start(t, embedded,
		framework.Handler[Cache](newCache),
		framework.BatchHandler[Cache](newCache, listener.Activation{Name: "Batches", Batch: listener.Batch{Size: 5}}))
	require.Equal(t, []string{"flush", "flush"}, j.await(t, 2))
	s.send(message.Topic("Changes"), "a")
	require.Equal(t, []string{"flush", "flush", "a"}, j.await(t, 3))
}

func TestConstructorsMayBeAnnotatedAndUsePrivateValues(t *testing.T) {
	t.Parallel()
	var j journal
	s := start(t, embedded, fx.Module("billing",
		fx.Provide(fx.Private, fx.Annotate(func() *journal { return &j }, fx.ResultTags(`name:"j"`))),
		framework.BatchHandler[Cache](fx.Annotate(func(j *journal) Cache { return Cache{j} }, fx.ParamTags(`name:"j"`)),
			listener.Activation{Batch: listener.Batch{Size: 5}})))
	s.send(message.Topic("Changes"), "a")
	require.Contains(t, j.await(t, 2), "a")
}

func TestHandlersLogsCarryTheirIDs(t *testing.T) {
	for name, provide := range map[string]func(*testing.T, *slog.Logger) fx.Option{
		"provided": func(_ *testing.T, l *slog.Logger) fx.Option { return fx.Supply(l) },
		"in a module": func(_ *testing.T, l *slog.Logger) fx.Option {
			return fx.Module("logs", fx.Provide(func() *slog.Logger { return l }))
		},
		"configured": func(_ *testing.T, l *slog.Logger) fx.Option {
			return framework.Configure(func(c *framework.Config) { c.Logger = l })
		},
		"default": func(t *testing.T, l *slog.Logger) fx.Option {
			before := slog.Default()
			t.Cleanup(func() { slog.SetDefault(before) })
			slog.SetDefault(l)
			return fx.Options()
		},
	} {
		t.Run(name, func(t *testing.T) {
			var out output
			s := start(t, embedded, provide(t, slog.New(slog.NewTextHandler(&out, nil))), fx.Module("billing", talker))
			out.await(t, "msg=working listener=Worker message_id="+s.send(jobs, "a").ID)
		})
	}
}

var talker = framework.Handler[*Worker](func(log *slog.Logger) *Worker {
	return &Worker{listener.Activation{Destination: jobs}, func(ctx context.Context, _ *listener.Delivery[string]) error {
		log.InfoContext(ctx, "working")
		return nil
	}}
})

func newByValue() (Worker, error) { return Worker{}, nil }

func TestMisuseFailsPlainly(t *testing.T) {
	t.Parallel()
	valid := listener.Activation{Destination: jobs}
	for want, option := range map[string]fx.Option{
		"the constructor framework_test.newByValue returns framework_test.Worker, error: make it return *framework_test.Worker": framework.Handler[*Worker](newByValue),

		"the constructor is a *framework_test.Worker: pass a function": framework.Handler[*Worker](&Worker{}),
		"the constructor is a <nil>":                                   framework.Handler[*Worker](nil),
		"framework.Configure: the function is nil":                     framework.Configure(nil),
		"framework.Intercept: an interceptor is nil":                   framework.Intercept(nil),
		"an option is nil":                                             nil,
		"Subscription":                                                 worker(nil, listener.Activation{Destination: message.Topic("News")}),
		"Worker":                                                       fx.Options(worker(nil, valid), worker(nil, valid)),
		"no broker is set":                                             framework.Configure(func(c *framework.Config) { c.URL = "" }),
		"is negative":                                                  framework.Configure(func(c *framework.Config) { c.Drain = -1 }),

		"without fx.Private": fx.Module("own", fx.Supply(new(tx.Database), fx.Private), worker(nil, valid)),
		`Config.Listeners: billing has no listener named "Wroker": did you mean "Worker"?`: fx.Options(worker(nil, valid),
			framework.Configure(func(c *framework.Config) { c.Listeners["Wroker"] = listener.Activation{} })),
	} {
		err := build(embedded, option).Err()
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "could not build")
	}
	require.ErrorContains(t, fx.New(fx.NopLogger, framework.Module("my app", embedded)).Err(), `the app name "my app"`)
}
