package golden_test

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/internal/testenv"
	"github.com/eilbote/eilbote/internal/testenv/rig"
	"github.com/eilbote/eilbote/listener"
	"github.com/eilbote/eilbote/message"
)

var wide = message.Topic("Wide")

const wideKey = "eilbote:{Wide:0}"

// recordAgenda adds a topic with an agenda. Its subscription "0" has a delayed message, "1" has one
// that expires, and "2" has more members in line than the field "waiting" holds.
func recordAgenda(t *testing.T, url string) {
	subscriptions := map[string]broker.SubscriptionConfig{}
	for n := range 6 {
		subscriptions[strconv.Itoa(n)] = broker.SubscriptionConfig{Selector: "n = " + strconv.Itoa(n)}
	}
	ctx, client := t.Context(), open(t, url, map[string]broker.DestinationConfig{wide.Name(): {Subscriptions: subscriptions}})
	for range 6 {
		listen(t, client, nil, listener.Activation{Destination: wide, Subscription: "2", Selector: "n = 2"}, new(rig.Journal).Note)
	}
	send(ctx, t, client, wide, "delayed", message.WithProperty("n", 0), message.WithDelay(recordingTime))
	send(ctx, t, client, wide, "expired", message.WithProperty("n", 1), message.WithTTL(recordingTime))
	raw := testenv.Raw(t, url)
	testenv.EventuallyEqual(t, 4, func() int64 {
		return raw.Exists(ctx, wideKey+":due", wideKey+":expiry", wideKey+":rounds", wideKey+":m:2:line").Val()
	})
}

// drainAgenda reads the keys itself, because asking for a depth would do the upkeep.
func drainAgenda(t *testing.T, client *broker.Client, url string) {
	ctx, raw := t.Context(), testenv.Raw(t, url)
	handled, _ := journalOf(t, client, listener.Activation{Destination: wide, Subscription: "2", Selector: "n = 2"})
	send(ctx, t, client, wide, "past the dead", message.WithProperty("n", 2))
	require.Equal(t, "past the dead", handled.Await(t, 1)[0].Body)
	testenv.EventuallyEqual(t, 0, func() int64 { return raw.Exists(ctx, wideKey+":due", wideKey+":expiry").Val() })
	require.EqualValues(t, 1, raw.XLen(ctx, wideKey+":m:0:4").Val())
	require.Zero(t, raw.XLen(ctx, wideKey+":m:1:4").Val())
}
