package store

import (
	"strings"
	"testing"
	"time"

	"github.com/oklog/ulid/v2"
	"github.com/stretchr/testify/require"

	"github.com/eilbote/eilbote/internal/testenv"
	"github.com/eilbote/eilbote/internal/wire"
)

// sendRetained stores a message of a conversation, or one that begins its own, and returns its ID.
func (r *rig) sendRetained(p place, conversation string, body string) ulid.ULID {
	r.t.Helper()
	e := wire.Envelope{ULID: ulid.Make()}
	e.ID, e.ConversationID, e.CausationID, e.Body = e.ULID.String(), conversation, conversation, []byte(body)
	put := p.put(string(e.Append(nil)))
	put.Item = SentItem
	r.commit(new(Call).add(Unit{Home: p.Shard}, nil, put))
	return e.ULID
}

func (r *rig) journal(p place, keys ...ulid.ULID) (items []JournalItem) {
	r.t.Helper()
	for page := (JournalPage{Last: 1}); page.Next <= page.Last; {
		var err error
		page, err = r.ReadJournal(r.ctx, p.Shard, page.Next, keys)
		require.NoError(r.t, err)
		items = append(items, page.Items...)
	}
	return items
}

func checkJournal(t *testing.T, r *rig) {
	q := r.declare("q", Description{Settings: Settings{Retain: time.Hour}})
	first := r.sendRetained(q, "", "first")
	second, other := r.sendRetained(q, first.String(), "second"), r.sendRetained(q, "", "other")
	member, read := r.join(q.Mailbox, "c.1")
	result := Result{Name: "failed", Actor: ActorOf("app", "Job"), Attempt: 2, Took: time.Second, Error: "a bug | of two words"}
	settle := Settle{Mailbox: q.Mailbox, Member: member.Name, Entry: &r.take(read, 1)[0], Result: result}
	out, err := r.Commit(r.ctx, r.nextSender(), forever, new(Call).add(Unit{Home: q.Shard}, &settle, nil))
	require.NoError(t, err)
	require.Equal(t, Outcome{Journaled: []Shard{q.Shard}}, out)
	settle.Journaled = true
	require.Equal(t, "plain", r.commit(new(Call).add(Unit{Home: q.Shard}, &settle, nil)))

	all := succeed(r, journalScript, "ok", func() (JournalPage, error) { return r.ReadJournal(r.ctx, q.Shard, 0, nil) }).Items
	require.Len(t, all, 4)
	r.requireNow(all[3].Time)
	result.Actor = ""
	require.Equal(t, JournalItem{Kind: OutcomeItem, Time: all[3].Time, ID: first, Result: result, App: "app", Listener: "Job"}, all[3])
	require.Equal(t, []JournalItem{all[0], all[1], all[3]}, r.journal(q, first))
	require.Equal(t, []JournalItem{all[1], all[2]}, r.journal(q, second, other))
	require.Empty(t, r.journal(q, ulid.Make()))
}

func checkBackfill(t *testing.T, r *rig) {
	topic := r.declare("other", Description{Topic: true, Subscriptions: []Subscription{{Name: "a", Mode: Ahead}}, Settings: Settings{Retain: time.Hour, MaxMessages: 3}})
	for _, body := range numbered(3) {
		r.sendRetained(topic, "", body)
	}
	_, _, err := r.Declare(r.ctx, "other", 0, Update, Description{
		Topic: true, Subscriptions: []Subscription{{"new", Ahead, "x = 1"}}, Backfill: time.Hour, Settings: Settings{MaxMessages: 1},
	})
	require.NoError(t, err)
	box := Mailbox{Shard: topic.Shard, Subscription: "new"}
	var step BackfillStep
	feed := func(status string, matches ...bool) {
		step = succeed(r, backfillScript, status, func() (BackfillStep, error) { return r.Backfill(r.ctx, box, step, matches) })
	}
	feed("more")
	require.Equal(t, "x = 1", step.Selector)
	require.Len(t, step.Messages, 3)
	feed("more", true, false, true)
	feed("wait")
	require.EqualValues(t, 1, r.report(box).Backfill)
	_, _, err = r.Declare(r.ctx, "other", 0, Update, Description{Topic: true, Settings: Settings{MaxMessages: 2}})
	require.NoError(t, err)
	feed("more")
	feed("ok", true)
	require.EqualValues(t, 2, r.report(box).In)
}

func TestOneCallFeedsABackfillOnlyPartOfALargeSegment(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Redis(t))
	topic := r.declare("t", Description{Topic: true, Subscriptions: []Subscription{{Name: "a", Mode: Ahead}}, Settings: Settings{Retain: time.Hour}})
	call := new(Call)
	for _, body := range numbered(600) {
		put := topic.put(string((&wire.Envelope{ULID: ulid.Make()}).Append(nil)) + body)
		put.Item = SentItem
		call.add(Unit{Home: topic.Shard}, nil, put)
	}
	r.commit(call)
	_, _, err := r.Declare(r.ctx, "t", 0, Update, Description{Topic: true, Subscriptions: []Subscription{{Name: "new", Mode: Ahead}}, Backfill: time.Hour})
	require.NoError(t, err)
	box := Mailbox{Shard: topic.Shard, Subscription: "new"}
	for _, fed := range []int64{500, 600} {
		step, err := r.Backfill(r.ctx, box, BackfillStep{}, nil)
		require.NoError(t, err)
		require.Equal(t, fed, r.report(box).In)
		require.Equal(t, fed == 600, step.Live)
	}
}

func TestAJournalStaysWithinItsBytesWithItsIndexAndEndsWithoutATrace(t *testing.T) {
	t.Parallel()
	testenv.Brokers(t, func(t *testing.T, url string) {
		const most = 20_000
		r := newRig(t, url)
		q := r.declare("q", Description{Settings: Settings{Retain: time.Hour, RetainBytes: most}})
		var ids []ulid.ULID
		for range 60 {
			ids = append(ids, r.sendRetained(q, "", strings.Repeat("x", 1000)))
			d, _, err := r.Inspect(r.ctx, q.Mailbox, false)
			require.NoError(t, err)
			require.LessOrEqual(t, d.JournalBytes, int64(most))
		}
		kept := r.journal(q)
		require.InDelta(t, 16, len(kept), 2)
		require.Equal(t, kept, r.journal(q, ids...))
		require.EqualValues(t, len(kept), r.raw.XLen(r.ctx, string(q.Shard)+":journal").Val())
		journalKeys := func() []string { return r.raw.Keys(r.ctx, string(q.Shard)+":journal*").Val() }
		require.LessOrEqual(t, len(journalKeys()), 2+len(kept))

		_, _, err := r.Declare(r.ctx, "q", 0, Update, Description{Settings: Settings{Retain: -1}})
		require.NoError(t, err)
		require.Empty(t, r.journal(q))
		_, err = r.Upkeep(r.ctx, q.Shard, UpkeepStep{})
		require.NoError(t, err)
		require.Empty(t, journalKeys())
	})
}
