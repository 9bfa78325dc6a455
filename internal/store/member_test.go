package store

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func checkJoin(t *testing.T, r *rig) {
	box := Mailbox{Shard: r.declare("t", Description{Topic: true, Partitions: 2, Subscriptions: []Subscription{{Name: "other", Mode: Ahead}}}).Shard, Subscription: "a"}
	terms := Terms{
		Topic: true, Partitions: 2, Mode: Durable, Role: AsListener, Selector: "x = 1",
		Limits: Limits{Concurrency: 3, Rate: 5, Per: time.Second}, SQL: true, Label: "a label",
	}
	join := func(name string, change func(*Terms)) func() (Joined, error) {
		terms := terms
		change(&terms)
		return func() (Joined, error) { return r.Join(r.ctx, Member{box, name}, time.Hour, 0, terms) }
	}
	joined := succeed(r, joinScript, "ok", join("c.1", func(*Terms) {}))
	r.requireNow(joined.Now)
	require.Equal(t, Joined{Now: joined.Now, Created: true}, joined)
	require.Equal(t, terms.Limits, r.report(box).Limits)
	require.Equal(t, map[string]string{"c": "a label"}, r.report(box).Consumers)
	require.Equal(t, "1", r.raw.HGet(r.ctx, box.key(), "sql").Val())
	require.EqualValues(t, joined.Now+time.Hour.Milliseconds(), r.raw.ZScore(r.ctx, box.key()+":members", "c.1").Val())

	for reason, change := range map[string]func(*Terms){
		"exclusive": func(t *Terms) { t.Mode = Exclusive },
		"durable":   func(t *Terms) { t.Mode = Transient },
		"mode":      func(t *Terms) { t.Mode = Ahead },
		"selector":  func(t *Terms) { t.Selector = "x = 2" },
	} {
		joined, err := expect(r, joinScript, "taken", join("d.1", func(t *Terms) { t.Role = AsConsumer; change(t) }))
		require.Equal(t, &TakenError{Reason: reason}, err)
		r.requireNow(joined.Now)
	}
	for _, change := range []func(*Terms){func(t *Terms) { t.Topic = false }, func(t *Terms) { t.Partitions = 1 }} {
		_, err := expect(r, joinScript, "stale", join("d.1", change))
		require.ErrorIs(t, err, ErrStale)
	}

	joined = succeed(r, joinScript, "ok", join("d.1", func(t *Terms) { t.Selector, t.AlsoKeep = "x = 2", []string{"x = 3"} }))
	require.Equal(t, Joined{Now: joined.Now, Selectors: []string{"x = 1", "x = 2", "x = 3"}}, joined)
	box.Subscription = "b"
	joined = succeed(r, joinScript, "ok", join("c.1", func(t *Terms) { t.Expected = []string{"x = 4"} }))
	require.Equal(t, []string{"x = 1", "x = 4"}, joined.Selectors)
}

func checkWithdraw(t *testing.T, r *rig) {
	topic := r.topic("t", "a")
	_, read := r.join(topic.Mailbox, "c.1")
	_, err := r.Join(r.ctx, Member{topic.Mailbox, "d.1"}, lease, 0, Terms{Topic: true, Mode: Durable, Role: AsStandby, Selector: "x = 1"})
	require.Equal(t, &TakenError{Reason: "exclusive"}, err)
	r.take(read, 0)
	require.Equal(t, []string{"", "x = 1"}, read.Selectors())
	require.NoError(t, r.outcome(withdrawScript, "ok", func() error { return r.Withdraw(r.ctx, topic.Mailbox, "d") }))
	r.take(read, 0)
	require.Empty(t, read.Selectors())
}

func checkTake(t *testing.T, r *rig) {
	q := r.queue("q")
	urgent, delayed := q.put("urgent"), q.put("later")
	urgent.Marks, delayed.Due = Marks{Priority: 9, Deliveries: 2, Attempts: 1, Expires: forever}, forever
	r.send(q, "a", "b", "c", "d", "e")
	r.commit(new(Call).add(Unit{Home: q.Shard}, nil, urgent).add(Unit{Home: q.Shard}, nil, delayed))
	member, read := r.join(q.Mailbox, "c.1")
	take := func() (Fetch, error) { return read.Take(r.ctx, 2, true) }

	f := succeed(r, takeScript, "ok", take)
	require.Equal(t, []string{"urgent", "a"}, bodies(f.Entries))
	require.Equal(t, urgent.Marks, f.Entries[0].Marks)
	require.Equal(t, Fetch{Entries: f.Entries, Due: forever, Floor: "4"}, f)
	require.Equal(t, []string{"9", "4"}, read.Lanes())

	scanned, _, err := read.Scan(r.ctx, map[string]string{"4": f.Entries[1].ID})
	require.NoError(t, err)
	require.Equal(t, []string{"b", "c", "d", "e"}, bodies(scanned))
	f = succeed(r, takeScript, "ok", func() (Fetch, error) { return read.Choose(r.ctx, 2, scanned[1:2]) })
	require.Equal(t, []string{"c"}, bodies(f.Entries))
	require.Equal(t, Fetch{Entries: f.Entries, Due: forever, Dry: true, Tried: 1}, f)

	f, err = read.Read(r.ctx, 1, "4", nil)
	require.NoError(t, err)
	require.Equal(t, []string{"b"}, bodies(f.Entries))
	require.EqualValues(t, forever, f.Due)

	require.NoError(t, r.Apply(r.ctx, q.Mailbox, SetRate(1, time.Hour)))
	f = succeed(r, takeScript, "ok", take)
	require.Equal(t, []string{"d"}, bodies(f.Entries))
	require.Equal(t, Limited, f.Gate)
	require.InDelta(t, time.Hour, f.Wait, float64(time.Minute))

	require.NoError(t, r.Leave(r.ctx, member, nil))
	_, err = expect(r, takeScript, "gone", take)
	require.ErrorIs(t, err, ErrGone)
	_, err = read.Read(r.ctx, 1, "4", nil)
	require.ErrorIs(t, err, ErrGone)
}

func checkRing(t *testing.T, r *rig) {
	member, read := r.join(r.queue("q").Mailbox, "c.1")
	require.NoError(t, r.outcome(ringScript, "ok", func() error { return r.Ring(r.ctx, member) }))
	rang, err := read.Await(r.ctx)
	require.NoError(t, err)
	require.True(t, rang)
}

func checkAlone(t *testing.T, r *rig) {
	q := r.queue("q")
	r.send(q, "one")
	member, read := r.join(q.Mailbox, "c.1")
	e := &r.take(read, 1)[0]
	require.ErrorIs(t, r.outcome(aloneScript, "gone", func() error { return r.RunAlone(r.ctx, Member{q.Mailbox, "d.1"}, e) }), ErrGone)
	require.NoError(t, r.outcome(aloneScript, "ok", func() error { return r.RunAlone(r.ctx, member, e) }))

	_, err := r.Upkeep(r.ctx, q.Shard, UpkeepStep{Lease: -lease, SweepUntil: forever, Members: []Member{member}})
	require.NoError(t, err)
	_, read = r.join(q.Mailbox, "d.1")
	require.Equal(t, Marks{Priority: 4, Deliveries: 1, Attempts: 1, Losses: 1, Returned: true, InDoubt: true, Crashed: true}, r.take(read, 1)[0].Marks)
}

func checkLeave(t *testing.T, r *rig) {
	q := r.queue("q")
	r.send(q, numbered(410)...) // more than one call's budget
	member, read := r.join(q.Mailbox, "c.1")
	kept := r.take(read, 410)[0]
	require.NoError(t, r.outcome(leaveScript, "more", func() error { return r.Leave(r.ctx, member, []string{kept.Place()}) }))
	require.EqualValues(t, 1, r.report(q.Mailbox).Leased)
	require.Len(t, r.report(q.Mailbox).Consumers, 1)
	require.NoError(t, r.outcome(leaveScript, "ok", func() error { return r.Leave(r.ctx, member, nil) }))
	require.EqualValues(t, 410, r.report(q.Mailbox).Ready)
	require.Empty(t, r.report(q.Mailbox).Consumers)
}

func checkUpkeep(t *testing.T, r *rig) {
	q := r.queue("q")
	member, read := r.join(q.Mailbox, "c.1")
	r.send(q, numbered(410)...) // more than one call's budget
	r.take(read, 410)
	delayed := q.put("later")
	delayed.Due, delayed.Marks.Expires = forever-1, forever
	r.commit(new(Call).add(Unit{Home: q.Shard}, nil, delayed).add(Unit{Home: q.Shard}, nil, &Put{Target: "far", Data: []byte("one")}))
	upkeep := func(sweepUntil int64) func() (UpkeepReport, error) {
		return func() (UpkeepReport, error) {
			return r.Upkeep(r.ctx, q.Shard, UpkeepStep{Lease: -lease, SweepUntil: sweepUntil, Members: []Member{member, {q.Mailbox, "d.1"}}})
		}
	}
	got := succeed(r, upkeepScript, "ok", upkeep(0))
	r.requireNow(got.Now)
	require.Equal(t, UpkeepReport{Now: got.Now, Version: q.version, Due: forever - 1, Expiry: forever, Gone: []string{"d.1"}, Targets: []string{"far"}}, got)
	require.EqualValues(t, 410, r.report(q.Mailbox).Leased)
	require.True(t, succeed(r, upkeepScript, "more", upkeep(forever)).More)
	require.Equal(t, []string{"c.1", "d.1"}, succeed(r, upkeepScript, "ok", upkeep(forever)).Gone)
	require.Zero(t, r.report(q.Mailbox).Leased)
}

func checkUnsettled(t *testing.T, r *rig) {
	q := r.queue("q")
	r.send(q, "leased", "ready")
	member, read := r.join(q.Mailbox, "c.1")
	r.take(read, 1)
	unsettled := func(m Mailbox) func() ([]string, error) {
		return func() ([]string, error) { return r.Unsettled(r.ctx, m, time.Hour) }
	}
	require.Empty(t, succeed(r, unsettledScript, "ok", unsettled(r.missing())))
	require.Empty(t, succeed(r, unsettledScript, "ok", unsettled(q.Mailbox)))
	require.NoError(t, r.Leave(r.ctx, member, nil))
	require.Equal(t, []string{"leased"}, succeed(r, unsettledScript, "ok", unsettled(q.Mailbox)))

	require.NoError(t, r.raw.HSet(r.ctx, q.key()+":doubt", numbered(4000)).Err())
	_, err := expect(r, unsettledScript, "busy", unsettled(q.Mailbox))
	require.ErrorIs(t, err, ErrBusy)
}
