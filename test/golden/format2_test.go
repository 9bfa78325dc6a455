package golden_test

import (
	"context"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/internal/admin"
	"github.com/eilbote/eilbote/internal/testenv"
	"github.com/eilbote/eilbote/internal/testenv/rig"
	"github.com/eilbote/eilbote/listener"
	"github.com/eilbote/eilbote/message"
	"github.com/eilbote/eilbote/tx"
)

var (
	timed, ticks, crowded, tenants = message.Queue("Timed"), message.Queue("Ticks"), message.Queue("Crowded"), message.Queue("Tenants")
	declared                       = message.Queue(app + ".yearly")

	everySecond = message.Schedule{Cron: "@every 1s"}
	yearly      = message.Schedule{Cron: "0 3 1 JAN *", Zone: "Europe/Berlin", CatchUp: message.CatchUpNone}
	throttling  = listener.Activation{Destination: tenants, HoldGroup: true, GroupRate: listener.Rate{Limit: 1, Per: century}}
)

// Format 2 has all the states of format 1, and its own. With -record, this records the data and then drains it.
func TestFormat2OpensAndDrains(t *testing.T) {
	testenv.Slow(t, testenv.Waits)
	folder := "testdata/format2"
	if *record != "" {
		folder = filepath.Join("testdata", *record)
		recordFormat(t, folder)
		rig.Outlive(time.Now().Add(recordingTime))
	}
	t.Parallel()
	for _, d := range dialects {
		t.Run(d.name, func(t *testing.T) {
			t.Parallel()
			url, db := restore(t, folder, d)
			client, relayed := open(t, url, nil), message.Queue("From-"+d.name)
			drainFormat1(t, client, db, relayed)
			requireChangedTimers(t, client, relayed)
			drainTimers(t, client)
			drainSchedules(t, client)
			drainGroups(t, client)
			drainJournal(t, client)
			drainAgenda(t, client, url)
		})
	}
}

// recordFormat2 adds these states to the recording.
//
//	Timed          a pending timer, one that is soon due, and a paused one
//	Ticks          a schedule with an unfinished tick
//	golden.yearly  a declared schedule
//	Crowded        at its limit, with a message and then the changes of changeTimers in the outbox beside it
//	Tenants        groups that are throttled, paused, held, and limited by a rate of their own
//	SQL outbox     the changes of changeTimers
//
// recordJournal and recordAgenda add more.
func recordFormat2(t *testing.T, url string) {
	ctx, client := t.Context(), open(t, url, map[string]broker.DestinationConfig{crowded.Name(): {Kind: "queue", MaxMessages: 1}})
	operator := client.Admin()
	recordJournal(t, url)
	recordAgenda(t, url)

	send(ctx, t, client, timed, "pending", message.WithTimer("pending"), message.WithDelay(century))
	for _, name := range []string{"due", "paused"} {
		send(ctx, t, client, timed, name, message.WithTimer(name), message.WithDelay(recordingTime))
	}
	_, err := (*admin.Admin)(client).SetTimerPaused(ctx, timed, "paused", true)
	require.NoError(t, err)

	send(ctx, t, client, ticks, "tick", message.WithTimer("poll"), message.WithSchedule(everySecond))
	testenv.Eventually(t, "a tick", func() bool { return depth(t, client, ticks, "").Ready == 1 })
	listen(t, client, nil, listener.Activation{Name: "yearly", Schedule: yearly}, new(rig.Journal).Note)()

	send(ctx, t, client, crowded, "fits")
	brokerOnly, err := tx.Open(ctx, client, tx.Config{})
	require.NoError(t, err)
	require.NoError(t, brokerOnly.Run(ctx, func(ctx context.Context) error {
		send(ctx, t, client, crowded, "forwarded")
		changeTimers(ctx, t, client, crowded)
		return nil
	}))

	require.NoError(t, operator.PauseGroup(ctx, tenants, "", "paused"))
	require.NoError(t, operator.SetGroupRate(ctx, tenants, "", "own", 2, century))
	for _, group := range []string{"throttled", "paused", "held", "own"} {
		send(ctx, t, client, tenants, group+" 1", message.WithGroup(group))
		send(ctx, t, client, tenants, group+" 2", message.WithGroup(group))
	}
	stop := listen(t, client, nil, throttling, func(_ context.Context, d *rig.Delivery) error {
		if d.Group == "held" {
			return listener.Reject(nil)
		}
		return nil
	})
	testenv.EventuallyEqual(t, broker.Depth{Waiting: 5}, func() broker.Depth { return depth(t, client, tenants, "") })
	stop()
}

func send(ctx context.Context, t *testing.T, client *broker.Client, to message.Destination, body string, options ...message.Option) {
	_, err := client.Send(ctx, to, body, options...)
	require.NoError(t, err)
}

// changeTimers sets, replaces and cancels, in the transaction of ctx.
func changeTimers(ctx context.Context, t *testing.T, client *broker.Client, in message.Destination) {
	send(ctx, t, client, in, "cancelled", message.WithTimer("cancelled"), message.WithDelay(century))
	send(ctx, t, client, in, "replaced", message.WithTimer("kept"), message.WithDelay(century))
	send(ctx, t, client, in, "kept", message.WithTimer("kept"), message.WithDelay(century), message.WithMaxDelay(century))
	require.NoError(t, client.CancelTimer(ctx, in, "cancelled"))
}

func requireChangedTimers(t *testing.T, client *broker.Client, in message.Destination) {
	testenv.Eventually(t, "the outbox's timers", func() bool {
		dropped, err := client.Admin().Dropped(t.Context(), in, "")
		return err == nil && dropped == broker.Dropped{Cancelled: 2}
	})
	timers := timersOf(t, client, in)
	require.Len(t, timers, 1)
	require.Equal(t, "kept", string(timers[0].Message.Body))
}

func timersOf(t *testing.T, client *broker.Client, in message.Destination) (timers []admin.Timer) {
	for timer, err := range (*admin.Admin)(client).Timers(t.Context(), in, true) {
		require.NoError(t, err)
		timers = append(timers, timer)
	}
	return timers
}

// journalOf starts a listener that notes its messages.
func journalOf(t *testing.T, client *broker.Client, a listener.Activation) (journal *rig.Journal, stop func()) {
	journal = new(rig.Journal)
	return journal, listen(t, client, nil, a, journal.Note)
}

func drainTimers(t *testing.T, client *broker.Client) {
	ctx, operator := t.Context(), (*admin.Admin)(client)
	fired, _ := journalOf(t, client, listener.Activation{Destination: timed})
	require.Equal(t, "due", fired.Await(t, 1)[0].Timer)
	left := timersOf(t, client, timed)
	require.Len(t, left, 2)
	require.Equal(t, left[0].Message.Timestamp.Add(century), left[0].Due)
	require.True(t, left[1].Paused)
	_, err := operator.SetTimerPaused(ctx, timed, "paused", false)
	require.NoError(t, err)
	fired.Await(t, 2)
	_, err = operator.RunTimer(ctx, timed, "pending")
	require.NoError(t, err)
	fired.Await(t, 3)
	require.Equal(t, []string{"due", "paused", "pending"}, fired.Bodies())

	relayed, _ := journalOf(t, client, listener.Activation{Destination: crowded})
	relayed.Await(t, 2)
	requireChangedTimers(t, client, crowded)
	require.Equal(t, []string{"fits", "forwarded"}, relayed.Bodies())
}

func drainSchedules(t *testing.T, client *broker.Client) {
	poll, err := (*admin.Admin)(client).Timer(t.Context(), ticks, "poll")
	require.NoError(t, err)
	require.True(t, poll.Unfinished)
	require.Equal(t, everySecond, poll.Schedule)
	require.Equal(t, broker.Depth{Ready: 1}, depth(t, client, ticks, ""))
	handled, _ := journalOf(t, client, listener.Activation{Destination: ticks})
	runs := handled.Await(t, 2)
	require.Equal(t, poll.Last, runs[0].DeliveryTime)
	require.WithinDuration(t, time.Now(), runs[1].DeliveryTime, testenv.Patience, "the latest of the missed ticks")
	require.Equal(t, "tick", runs[1].Body)

	schedules := timersOf(t, client, declared)
	require.Len(t, schedules, 1)
	require.True(t, schedules[0].Declared)
	require.Equal(t, yearly, schedules[0].Schedule)
	journalOf(t, client, listener.Activation{Name: "yearly", Destination: message.Queue("Moved")})
	testenv.Eventually(t, "a listener without a schedule to cancel it", func() bool { return len(timersOf(t, client, declared)) == 0 })
}

func drainGroups(t *testing.T, client *broker.Client) {
	ctx, operator := t.Context(), client.Admin()
	handled, stop := journalOf(t, client, throttling)
	send(ctx, t, client, tenants, "throttled 3", message.WithGroup("throttled"))
	send(ctx, t, client, tenants, "free", message.WithGroup("free"))
	want := []string{"free"}
	requireHandled := func(bodies ...string) {
		t.Helper()
		want = append(want, bodies...)
		waiting := broker.Depth{Waiting: int64(7 - len(want))}
		testenv.EventuallyEqual(t, waiting, func() broker.Depth { return depth(t, client, tenants, "") })
		require.Equal(t, want, handled.Bodies())
	}
	requireHandled()

	stop()
	listen(t, client, nil, listener.Activation{Destination: tenants, GroupRate: listener.Rate{Limit: 1000}}, handled.Note)
	requireHandled("throttled 2", "throttled 3")
	require.NoError(t, operator.SetGroupRate(ctx, tenants, "", "own", -1, 0))
	requireHandled("own 2")
	require.NoError(t, operator.ResumeGroup(ctx, tenants, "", "paused"))
	requireHandled("paused 1", "paused 2")
	replayed, err := operator.Replay(ctx, message.DMQ, "JMSXGroupID = 'held'")
	require.NoError(t, err)
	require.EqualValues(t, 1, replayed)
	handled.Await(t, len(want)+2)
	require.Equal(t, slices.Concat(want, []string{"held 1", "held 2"}), handled.Bodies())
}
