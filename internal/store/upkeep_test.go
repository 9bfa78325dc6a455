package store

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/eilbote/eilbote/internal/testenv"
)

func onRig(t *testing.T, test func(*testing.T, *rig)) {
	t.Helper()
	t.Parallel()
	testenv.Brokers(t, func(t *testing.T, url string) { test(t, newRig(t, url)) })
}

func (r *rig) upkeep(p place, step UpkeepStep) UpkeepReport {
	r.t.Helper()
	step.Lease = lease
	report, err := r.Upkeep(r.ctx, p.Shard, step)
	require.NoError(r.t, err)
	return report
}

// largeTopic returns a topic that has an agenda, with its subscription "0".
func (r *rig) largeTopic() place {
	topic := r.topic("t", "0", "1", "2", "3", "4", "5")
	r.upkeep(topic, UpkeepStep{Scope: Round})
	require.True(r.t, r.raw.HExists(r.ctx, string(topic.Shard), "patrolled").Val())
	topic.subscriptions = topic.subscriptions[:1]
	return topic
}

// sendLater stores a message that is due after a delay, and returns that time.
func (r *rig) sendLater(p place, delay time.Duration) int64 {
	put := p.put("later")
	put.Due = time.Now().Add(delay).UnixMilli()
	r.commit(new(Call).add(Unit{Home: p.Shard}, nil, put))
	return put.Due
}

func TestTheAgendaLeadsUpkeepToWhatIsDueOrHasExpired(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		topic := r.largeTopic()
		last := r.sendLater(topic, time.Hour)
		require.Equal(t, last, r.upkeep(topic, UpkeepStep{Scope: WhatIsDue}).Due)
		r.sendLater(topic, 100*time.Millisecond)
		stale := topic.put("stale")
		stale.Subscriptions, stale.Marks.Expires = []string{"1"}, 1
		r.commit(new(Call).add(Unit{Home: topic.Shard}, nil, stale))
		testenv.EventuallyEqual(t, last, func() int64 { return r.upkeep(topic, UpkeepStep{Scope: WhatIsDue}).Due })
		require.EqualValues(t, 1, r.report(topic.Mailbox).Ready)
		require.Zero(t, r.report(Mailbox{topic.Shard, "1"}).Ready)

		require.NoError(t, r.Unsubscribe(r.ctx, topic.Mailbox))
		require.Zero(t, r.upkeep(topic, UpkeepStep{Scope: WhatIsDue}).Due)
	})
}

func TestTheAgendaLeadsASweepToAMemberThatNeverRenewed(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		topic := r.largeTopic()
		_, err := r.Join(r.ctx, Member{Mailbox{topic.Shard, "~b"}, "c.1"}, -lease, 0, Terms{Topic: true, Mode: Broadcast, Role: AsConsumer})
		require.NoError(t, err)
		exists := func() bool { return r.raw.HExists(r.ctx, string(topic.Shard), "sub:~b").Val() }
		r.upkeep(topic, UpkeepStep{Scope: Round})
		require.True(t, exists())
		r.upkeep(topic, UpkeepStep{Scope: Round, SweepUntil: forever})
		require.False(t, exists())
	})
}

func TestUpkeepFindsWhatTheFirstReleaseLeftOffTheAgenda(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		topic := r.largeTopic()
		due := r.sendLater(topic, time.Hour)
		member, _ := r.join(topic.Mailbox, "c.1")
		for name, step := range map[string]UpkeepStep{
			"named":      {Scope: WhatIsDue, Subscriptions: []string{"0"}},
			"own":        {Scope: Round, Members: []Member{member}},
			"everything": {},
			"patrol":     {Scope: Round, SweepUntil: forever},
		} {
			require.NoError(t, r.raw.Del(r.ctx, string(topic.Shard)+":due").Err())
			require.Zero(t, r.upkeep(topic, UpkeepStep{Scope: WhatIsDue}).Due)
			require.NoError(t, r.raw.HSet(r.ctx, string(topic.Shard), "patrolled", 1).Err())
			require.Equal(t, due, r.upkeep(topic, step).Due, name)
		}
	})
}

func TestATopicThatHasShrunkDropsItsAgenda(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		topic := r.largeTopic()
		due := r.sendLater(topic, time.Hour)
		for _, sub := range []string{"4", "5"} {
			require.NoError(t, r.Unsubscribe(r.ctx, Mailbox{topic.Shard, sub}))
		}
		require.NoError(t, r.raw.HSet(r.ctx, string(topic.Shard), "patrolled", 1).Err())
		require.Equal(t, due, r.upkeep(topic, UpkeepStep{Scope: Round, SweepUntil: forever}).Due)
		require.Zero(t, r.raw.Exists(r.ctx, string(topic.Shard)+":due").Val())
		require.False(t, r.raw.HExists(r.ctx, topic.key(), "listed").Val())
	})
}

func TestANearTimeIsToldToThreeWatchers(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		q := r.queue("q")
		told := func(clients ...int) (times []int64) {
			for _, i := range clients {
				times = append(times, r.upkeep(q, UpkeepStep{Watcher: fmt.Sprint("client", i)}).Due)
			}
			return times
		}
		due := r.sendLater(q, lease/3)
		require.Equal(t, due, r.upkeep(q, UpkeepStep{}).Due, "a sender is told, and not counted")
		require.Equal(t, []int64{due, due, due, 0, due}, told(1, 2, 3, 4, 1))

		due = r.sendLater(q, lease/3-time.Second)
		require.Equal(t, []int64{due, due, due, 0}, told(4, 5, 6, 1), "the first three would call too late")

		member, _ := r.join(q.Mailbox, "c.1")
		require.NoError(t, r.Leave(r.ctx, member, nil))
		require.Equal(t, []int64{due}, told(1), "a watcher may have ended")
	})
}
