package framework_test

import (
	"context"
	"errors"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/fx"
	"go.uber.org/goleak"

	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/framework"
	"github.com/eilbote/eilbote/internal/testenv"
	"github.com/eilbote/eilbote/listener"
	"github.com/eilbote/eilbote/message"
	"github.com/eilbote/eilbote/tx"
)

func TestHooksRunBetweenSubscribingAndHandling(t *testing.T) {
	t.Parallel()
	testenv.Brokers(t, func(t *testing.T, url string) {
		news := message.Topic("News")
		var j journal
		release := make(chan struct{})
		s := start(t, on(t, url),
			framework.Handler[*Worker](func() *Worker {
				return &Worker{listener.Activation{Destination: news, Subscription: "all"}, func(_ context.Context, d *listener.Delivery[string]) error {
					j.note("handling " + d.Body)
					<-release
					j.note("handled")
					return nil
				}}
			}),
			fx.Module("billing", fx.Invoke(func(lc fx.Lifecycle, client *broker.Client, manager *tx.Manager) {
				send := func(body string) func(context.Context) error {
					return func(ctx context.Context) error {
						defer j.note(body)
						return manager.Run(ctx, func(ctx context.Context) error {
							_, err := client.Send(ctx, news, body)
							return err
						})
					}
				}
				lc.Append(fx.Hook{OnStart: send("start hook"), OnStop: send("stop hook")})
			})))
		j.await(t, 2)
		time.AfterFunc(50*time.Millisecond, func() { close(release) })
		require.NoError(t, s.Stop(t.Context()))
		require.Equal(t, []string{"start hook", "handling start hook", "handled", "stop hook"}, j.read())
		_, err := s.client.Send(t.Context(), news, "late")
		require.ErrorIs(t, err, broker.ErrClosed)
	})
}

func TestTheDrainEndsByCancellingHandlers(t *testing.T) {
	t.Parallel()
	var j journal
	s := start(t, embedded,
		framework.Configure(func(c *framework.Config) { c.Drain = 20 * time.Millisecond }),
		framework.Handler[*Worker](func() *Worker {
			return &Worker{listener.Activation{Destination: jobs}, func(ctx context.Context, _ *listener.Delivery[string]) error {
				j.note("running")
				<-ctx.Done()
				j.note("cancelled")
				return ctx.Err()
			}}
		}))
	s.send(jobs, "a")
	j.await(t, 1)
	require.ErrorIs(t, s.Stop(t.Context()), context.DeadlineExceeded)
	require.Equal(t, []string{"running", "cancelled"}, j.await(t, 2))
}

func TestInsideAnExistingApp(t *testing.T) {
	t.Parallel()
	var (
		out    output
		client *broker.Client
	)
	app := fx.New(fx.NopLogger, out.logger(),
		fx.Module("earlier", fx.Populate(&client)),
		framework.Module("billing", embedded, talker, fx.StartTimeout(time.Hour)),
		fx.Invoke(func(*tx.Manager, *listener.Container) {}))
	require.NoError(t, app.Start(t.Context()))
	require.Equal(t, time.Hour, app.StartTimeout())
	header, err := client.Send(t.Context(), jobs, "a")
	require.NoError(t, err)
	out.await(t, "msg=working listener=Worker message_id="+header.ID)
	require.NoError(t, app.Stop(t.Context()))
	require.ErrorContains(t, app.Start(t.Context()), "cannot start again")
}

func TestNothingLeaksHoweverAnAppEnds(t *testing.T) {
	taken, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer func() { require.NoError(t, taken.Close()) }()

	failure := errors.New("failure")
	hook := func(h fx.Hook) fx.Option { return fx.Invoke(func(lc fx.Lifecycle) { lc.Append(h) }) }
	var expire context.CancelFunc // ends the context of the running start or stop
	overrun := func() { expire() }
	for name, c := range map[string]struct {
		option fx.Option
		want   string
	}{
		"constructor":   {framework.Handler[Cache](func() (Cache, error) { return Cache{}, failure }), "failure"},
		"invocation":    {fx.Invoke(func() error { return failure }), "failure"},
		"activation":    {worker(nil, listener.Activation{Name: "Nowhere"}), "Nowhere"},
		"admin address": {framework.Configure(func(c *framework.Config) { c.AdminAddress = taken.Addr().String() }), "EILBOTE_ADMIN_ADDRESS"},
		"start hook":    {hook(fx.StartHook(func() error { return failure })), "failure"},
		"start timeout": {hook(fx.StartHook(overrun)), "canceled"},
		"stop hook":     {hook(fx.StopHook(func() error { return failure })), "failure"},
		"stop timeout":  {hook(fx.StopHook(overrun)), "canceled"},
	} {
		t.Run(name, func(t *testing.T) {
			running := goleak.IgnoreCurrent()
			var client *broker.Client
			app := build(embedded, fx.Populate(&client), worker(nil, listener.Activation{Destination: jobs}),
				framework.Configure(func(c *framework.Config) { c.AdminAddress = "127.0.0.1:0" }), c.option)
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			defer cancel()
			expire = cancel
			err := app.Start(ctx)
			if err == nil {
				err = app.Stop(ctx)
			}
			require.ErrorContains(t, err, c.want)
			for deadline := time.Now().Add(patience); goleak.Find(running) != nil; {
				if time.Now().After(deadline) {
					goleak.VerifyNone(t, running)
					return
				}
			}
			_, err = client.Send(t.Context(), jobs, "late")
			require.ErrorIs(t, err, broker.ErrClosed)
		})
	}
}
