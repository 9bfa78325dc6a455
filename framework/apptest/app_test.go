package apptest_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/fx"

	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/framework"
	"github.com/eilbote/eilbote/framework/apptest"
	"github.com/eilbote/eilbote/listener"
	"github.com/eilbote/eilbote/message"
)

var in, between, out = message.Queue("In"), message.Topic("Between"), message.Queue("Out")

// hop sends each message on, and fails for the body "bad".
type hop struct {
	client *broker.Client
	to     message.Destination
	runs   *atomic.Int32
}

func (*hop) Activation() listener.Activation { return listener.Activation{} }

func (h *hop) OnMessage(ctx context.Context, d *listener.Delivery[string]) error {
	h.runs.Add(1)
	if _, err := h.client.Send(ctx, h.to, d.Body); err != nil || d.Body != "bad" {
		return err
	}
	return errors.New("no good")
}

// start runs two hops, from In over Between to Out, and counts the runs of the first.
func start(t *testing.T, first listener.Activation, options ...fx.Option) (*apptest.App, *atomic.Int32) {
	t.Helper()
	var runs atomic.Int32
	first.Name, first.Destination = "first", in
	return apptest.Start(t, append(options,
		framework.Handler[*hop](func(c *broker.Client) *hop { return &hop{c, between, &runs} }, first),
		framework.Handler[*hop](func(c *broker.Client) *hop { return &hop{c, out, new(atomic.Int32)} },
			listener.Activation{Name: "second", Destination: between, Subscription: "second"}),
	)...), &runs
}

func bodies(messages []*message.Message) (texts []string) {
	for _, m := range messages {
		texts = append(texts, string(m.Body))
	}
	return texts
}

func TestSettleWaitsForTheWholeChainAndAppsShareNothing(t *testing.T) {
	t.Parallel()
	for _, body := range []string{"a", "b", "c"} {
		t.Run(body, func(t *testing.T) {
			t.Parallel()
			app, _ := start(t, listener.Activation{})
			app.Send(in, body)
			app.Settle()
			require.Equal(t, []string{body}, bodies(app.Sent(between)))
			require.Equal(t, []string{body}, bodies(app.Sent(out)))
			require.Empty(t, app.Sent(in))
			require.Empty(t, app.Dead())
		})
	}
}

func TestAdvanceTakesAMessageThroughItsRetries(t *testing.T) {
	t.Parallel()
	app, runs := start(t, listener.Activation{})
	sent := app.Send(in, "bad")
	app.Settle()
	require.EqualValues(t, 1, runs.Load())
	app.Advance(1300 * time.Millisecond)
	require.EqualValues(t, 2, runs.Load())

	app.Advance(time.Hour)
	require.EqualValues(t, 10, runs.Load())
	require.Empty(t, app.Sent(between))
	dead := app.Dead()
	require.Len(t, dead, 1)
	require.Equal(t, sent.ID, dead[0].ID)
	require.Equal(t, "UNDELIVERABLE", dead[0].Properties[message.DeadReason])
	require.Len(t, app.Sent(message.DMQ), 1)
}

func TestADelayPassesExactlyWithTheClock(t *testing.T) {
	t.Parallel()
	app, _ := start(t, listener.Activation{})
	sent := app.Send(in, "later", message.WithDelay(24*time.Hour))
	require.Equal(t, app.Now().Add(24*time.Hour).UnixMilli(), sent.DeliveryTime.UnixMilli())
	app.Advance(24*time.Hour - time.Second)
	require.Empty(t, app.Sent(out))
	app.Advance(time.Second)
	require.Equal(t, []string{"later"}, bodies(app.Sent(out)))
}

func TestADuplicateRunsTwiceAndCommitsOnce(t *testing.T) {
	t.Parallel()
	app, runs := start(t, listener.Activation{})
	app.Duplicate(in)
	app.Send(in, "a")
	app.Settle()
	require.EqualValues(t, 2, runs.Load())
	app.Send(in, "b")
	app.Settle()
	require.EqualValues(t, 3, runs.Load())
	require.Equal(t, []string{"a", "b"}, bodies(app.Sent(out)))
}

func TestSettleLeavesWhatNoSelectorMatchesAndIgnoresRates(t *testing.T) {
	t.Parallel()
	app, _ := start(t, listener.Activation{Selector: "wanted", Rate: listener.Rate{Limit: 1, Per: time.Hour}})
	app.Send(in, "no")
	for range 3 {
		app.Send(in, "yes", message.WithProperty("wanted", true))
	}
	app.Settle()
	require.Equal(t, []string{"yes", "yes", "yes"}, bodies(app.Sent(out)))
}

func TestNamedBrokersArePrivateToo(t *testing.T) {
	t.Parallel()
	app, _ := start(t, listener.Activation{}, framework.Configure(func(c *framework.Config) {
		c.URL, c.Brokers = "unix:///nowhere", map[string]broker.Connection{"far": {URL: "unix:///nowhere"}}
		c.Destinations = map[string]broker.DestinationConfig{"Out": {Name: "Outgoing", Broker: "far"}}
	}))
	app.Send(in, "a")
	app.Settle()
	require.Equal(t, []string{"a"}, bodies(app.Sent(out)))
	depth, err := app.Client().Admin().Depth(t.Context(), out, "")
	require.NoError(t, err)
	require.EqualValues(t, 1, depth.Ready)
}
