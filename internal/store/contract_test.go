package store

import (
	"io/fs"
	"path"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/eilbote/eilbote/internal/testenv"
)

// contracts has a case for each script. A case must bring about every status of its script.
var contracts = []struct {
	script *script
	layout any
	check  func(*testing.T, *rig)
}{
	{aloneScript, aloneArgs{}, checkAlone},
	{backfillScript, backfillArgs{}, checkBackfill},
	{commitScript, commitArgs{}, checkCommit},
	{controlScript, controlArgs{}, checkControl},
	{cursorScript, cursorArgs{}, checkCursor},
	{declareScript, declareArgs{}, checkDeclare},
	{declaredScript, declaredArgs{}, checkDeclared},
	{destroyScript, destroyArgs{}, checkDestroy},
	{directoryScript, directoryArgs{}, checkDirectory},
	{dueScript, dueArgs{}, checkDue},
	{groupScript, groupArgs{}, checkGroup},
	{ingestScript, ingestArgs{}, checkIngest},
	{inspectScript, inspectArgs{}, checkInspect},
	{joinScript, joinArgs{}, checkJoin},
	{journalScript, journalArgs{}, checkJournal},
	{leaveScript, leaveArgs{}, checkLeave},
	{markersScript, markersArgs{}, checkMarkers},
	{outboxScript, outboxArgs{}, checkOutbox},
	{pageScript, pageArgs{}, checkPage},
	{purgeScript, purgeArgs{}, checkPurge},
	{raiseScript, raiseArgs{}, checkRaise},
	{registerScript, registerArgs{}, checkRegister},
	{reshapeScript, reshapeArgs{}, checkReshape},
	{ringScript, ringArgs{}, checkRing},
	{scanScript, scanArgs{}, checkScan},
	{takeScript, takeArgs{}, checkTake},
	{timerScript, timerArgs{}, checkTimer},
	{touchScript, nil, checkTouch},
	{unsettledScript, unsettledArgs{}, checkUnsettled},
	{unsubscribeScript, unsubscribeArgs{}, checkUnsubscribe},
	{upkeepScript, upkeepArgs{}, checkUpkeep},
	{withdrawScript, withdrawArgs{}, checkWithdraw},
}

func TestEveryScriptKeepsItsContract(t *testing.T) {
	t.Parallel()
	files, err := fs.Glob(sources, "lua/*.lua")
	require.NoError(t, err)
	var covered []string
	for _, c := range contracts {
		covered = append(covered, path.Join("lua", c.script.name))
	}
	require.ElementsMatch(t, files, covered)

	testenv.Brokers(t, func(t *testing.T, url string) {
		for _, c := range contracts {
			t.Run(c.script.name, func(t *testing.T) {
				r := newRig(t, url)
				c.check(t, r)
				require.ElementsMatch(t, c.script.statuses, slices.Compact(slices.Sorted(slices.Values(r.seen[c.script]))))
			})
		}
	})
}

func checkDeclare(t *testing.T, r *rig) {
	var created []bool
	declare := func(how How, want Description) func() (Description, error) {
		created = nil
		return func() (Description, error) {
			d, isNew, err := r.Declare(r.ctx, "t", 1, how, want)
			created = append(created, isNew)
			return d, err
		}
	}
	_, err := expect(r, declareScript, "gone", declare(Read, Description{}))
	require.ErrorIs(t, err, ErrGone)

	want := Description{
		Topic: true, Partitions: 3, Subscriptions: []Subscription{{"a", Ahead, "x = 1"}, {"b", Ahead, ""}}, Dropped: map[string]int64{},
		Settings: Settings{Configured: true, MaxMessages: 5, MaxBytes: 600, WhenFull: "remove-oldest", Dead: "none", KeepDropped: new(true)},
	}
	got := succeed(r, declareScript, "ok", declare(Create, want))
	require.True(t, created[0])
	require.NotEmpty(t, got.Version)
	want.Version = got.Version
	require.Equal(t, want, got)
	require.Equal(t, "1", r.raw.HGet(r.ctx, string(r.Shard("t", 1)), "partition").Val())

	change := Description{Topic: true, Settings: Settings{MaxMessages: 9}}
	require.Equal(t, want, succeed(r, declareScript, "ok", declare(Create, change)))
	require.False(t, created[0])
	got = succeed(r, declareScript, "ok", declare(Update, change))
	require.EqualValues(t, 9, got.MaxMessages)
	require.NotEqual(t, want.Version, got.Version)
}

func checkReshape(t *testing.T, r *rig) {
	q := r.queue("q")
	reshape := func(p place, apply bool) func() error {
		return func() error { return r.Reshape(r.ctx, p.Shard, apply, true, 2) }
	}
	require.NoError(t, r.outcome(reshapeScript, "ok", reshape(q, false)))
	require.Equal(t, q, r.queue("q"))
	require.NoError(t, r.outcome(reshapeScript, "ok", reshape(q, true)))
	d, _, err := r.Declare(r.ctx, "q", 0, Read, Description{})
	require.NoError(t, err)
	require.True(t, d.Topic)
	require.Equal(t, 2, d.Partitions)
	require.NotEqual(t, q.version, d.Version)

	full := r.queue("full")
	r.send(full, "one")
	require.ErrorIs(t, r.outcome(reshapeScript, "busy", reshape(full, true)), ErrBusy)
}

func checkDestroy(t *testing.T, r *rig) {
	q := r.queue("q")
	r.send(q, "one", "two")
	r.commit(new(Call).add(Unit{Home: q.Shard}, nil, &Put{Target: "far", Data: []byte("three")}))
	r.join(q.Mailbox, "c.1")
	destroy := func(despiteConsumers bool) func() ([]any, error) {
		return func() ([]any, error) {
			ended, targets, err := r.Destroy(r.ctx, q.Shard, despiteConsumers)
			return []any{ended, targets}, err
		}
	}
	_, err := expect(r, destroyScript, "taken", destroy(false))
	require.Equal(t, &TakenError{}, err)
	require.Equal(t, []any{int64(2), []string{"far"}}, succeed(r, destroyScript, "ok", destroy(true)))
	require.Equal(t, []any{int64(0), []string{"far"}}, succeed(r, destroyScript, "ok", destroy(true)))
}

func checkUnsubscribe(t *testing.T, r *rig) {
	topic := r.topic("t", "a")
	member, _ := r.join(topic.Mailbox, "c.1")
	unsubscribe := func() error { return r.Unsubscribe(r.ctx, topic.Mailbox) }
	require.Equal(t, &TakenError{}, r.outcome(unsubscribeScript, "taken", unsubscribe))
	require.NoError(t, r.Leave(r.ctx, member, nil))
	require.NoError(t, r.outcome(unsubscribeScript, "ok", unsubscribe))
	require.ErrorIs(t, r.outcome(unsubscribeScript, "gone", unsubscribe), ErrGone)
}

func checkControl(t *testing.T, r *rig) {
	q := r.queue("q")
	apply := func(m Mailbox, c Control) func() error { return func() error { return r.Apply(r.ctx, m, c) } }
	require.NoError(t, r.outcome(controlScript, "ok", apply(q.Mailbox, SetRate(3, time.Second))))
	require.Equal(t, Limits{Rate: 3, Per: time.Second}, r.report(q.Mailbox).Limits)
	require.NoError(t, r.outcome(controlScript, "ok", apply(q.Mailbox, ResetLimits())))
	require.Zero(t, r.report(q.Mailbox).Limits)
	require.ErrorIs(t, r.outcome(controlScript, "gone", apply(r.missing(), Pause(true))), ErrGone)
}

func checkInspect(t *testing.T, r *rig) {
	topic := r.topic("t", "a", "b")
	r.send(topic, "1", "2", "3", "4", "5")
	delayed, grouped := topic.put("6"), topic.put("7")
	delayed.Due, grouped.Marks.Group = forever, GroupMark("g")
	c := new(Call).add(Unit{Home: topic.Shard}, nil, delayed)
	for range 4 {
		c.add(Unit{Home: topic.Shard}, nil, grouped)
	}
	r.commit(c)
	_, read := r.join(topic.Mailbox, MemberName("c", 1))
	r.take(read, 2)
	inspect := func(m Mailbox, all bool) func() ([]MailboxReport, error) {
		return func() ([]MailboxReport, error) {
			_, reports, err := r.Inspect(r.ctx, m, all)
			return reports, err
		}
	}
	require.Len(t, succeed(r, inspectScript, "ok", inspect(topic.Mailbox, true)), 2)
	reports := succeed(r, inspectScript, "ok", inspect(topic.Mailbox, false))
	require.Equal(t, []MailboxReport{{
		Subscription: "a", Ready: 4, Leased: 2, Scheduled: 1, Behind: 3, Bytes: 10, In: 10, Due: forever, Oldest: reports[0].Oldest,
		Lanes: []string{"4"}, Dropped: map[string]int64{}, Consumers: map[string]string{"c": ""},
	}}, reports)
	_, err := expect(r, inspectScript, "ok", inspect(r.missing(), true))
	require.ErrorIs(t, err, ErrGone)
}

func checkPage(t *testing.T, r *rig) {
	q := r.queue("q")
	delayed := q.put("later")
	delayed.Due = forever
	r.commit(new(Call).add(Unit{Home: q.Shard}, nil, delayed))
	r.send(q, numbered(202)...)
	_, read := r.join(q.Mailbox, "c.1")
	held := r.take(read, 1)[0]
	type result struct {
		page []Listed
		next string
	}
	page := func(m Mailbox, lane, cursor string, leased bool) func() (result, error) {
		return func() (result, error) {
			page, next, err := r.Page(r.ctx, m, lane, cursor, leased)
			return result{page, next}, err
		}
	}
	require.Equal(t, Listed{Entry: held, Leased: true}, succeed(r, pageScript, "ok", page(q.Mailbox, "4", "", true)).page[0])
	first := succeed(r, pageScript, "ok", page(q.Mailbox, "4", "", false))
	require.Equal(t, "1", first.page[0].Data)
	last := succeed(r, pageScript, "ok", page(q.Mailbox, "4", first.next, false))
	require.Len(t, last.page, 1)
	require.Equal(t, "201", last.page[0].Data)
	require.Empty(t, last.next)
	aside := succeed(r, pageScript, "ok", page(q.Mailbox, Aside, "", false)).page[0]
	require.Equal(t, "later", aside.Data)
	require.EqualValues(t, forever, aside.Due)
	_, err := expect(r, pageScript, "gone", page(r.missing(), "4", "", false))
	require.ErrorIs(t, err, ErrGone)
}

func checkPurge(t *testing.T, r *rig) {
	q := r.queue("q")
	r.send(q, "one", "two")
	purge := func(m Mailbox) func() (int64, error) { return func() (int64, error) { return r.Purge(r.ctx, m) } }
	require.EqualValues(t, 2, succeed(r, purgeScript, "more", purge(q.Mailbox)))
	require.Zero(t, succeed(r, purgeScript, "ok", purge(q.Mailbox)))
	_, err := expect(r, purgeScript, "gone", purge(r.missing()))
	require.ErrorIs(t, err, ErrGone)
}

func checkDirectory(t *testing.T, r *rig) {
	names := func() ([]string, error) { return r.Names(r.ctx) }
	require.Empty(t, succeed(r, directoryScript, "ok", names))
	for _, name := range []string{"c", "b", "a"} {
		require.NoError(t, r.outcome(directoryScript, "ok", func() error { return r.List(r.ctx, name) }))
	}
	require.NoError(t, r.outcome(directoryScript, "ok", func() error { return r.Unlist(r.ctx, "b") }))
	require.Equal(t, []string{"a", "c"}, succeed(r, directoryScript, "ok", names))

	totals := func() (map[string]int64, error) { return r.Dropped(r.ctx) }
	require.Empty(t, succeed(r, directoryScript, "ok", totals))
	require.NoError(t, r.outcome(directoryScript, "ok", func() error { return r.CountEnded(r.ctx, 3) }))
	require.Equal(t, map[string]int64{"ended": 3}, succeed(r, directoryScript, "ok", totals))

	bills := Listener{Destination: "Orders", App: "billing", Name: "create bill"}
	_, err := r.Register(r.ctx, "client", "here", lease, 0, nil, bills)
	require.NoError(t, err)
	sightings := succeed(r, directoryScript, "ok", func() ([]Sighting, error) { return r.Sightings(r.ctx) })
	require.Equal(t, []Sighting{{bills, sightings[0].At}}, sightings)
	r.requireNow(sightings[0].At.UnixMilli())
	require.Equal(t, []string{"here"}, succeed(r, directoryScript, "ok", func() ([]string, error) { return r.Presences(r.ctx) }))
}

func checkRegister(t *testing.T, r *rig) {
	register := func(client string, lease time.Duration, sweepUntil int64, temporary ...string) func() (Heartbeat, error) {
		return func() (Heartbeat, error) { return r.Register(r.ctx, client, "here", lease, sweepUntil, temporary) }
	}
	beat := succeed(r, registerScript, "ok", register("dead", -lease, 0, "orphan"))
	r.requireNow(beat.Now)
	require.Empty(t, beat.Orphans)
	require.Equal(t, []string{"orphan"}, succeed(r, registerScript, "ok", register("live", lease, forever, "kept")).Orphans)
	require.Equal(t, "1", r.raw.HGet(r.ctx, string(r.Root()), "format").Val())

	require.NoError(t, r.raw.HSet(r.ctx, string(r.Root()), "format", Format+1).Err())
	_, err := expect(r, registerScript, "ok", register("live", lease, 0))
	require.ErrorContains(t, err, "needs storage format 3")
}

func checkRaise(t *testing.T, r *rig) {
	register := func(client, presence string) int {
		beat, err := r.Register(r.ctx, client, presence, lease, 0, nil)
		require.NoError(t, err)
		return beat.Format
	}
	raise := func() (string, error) {
		older, _, err := r.RaiseFormat(r.ctx)
		return older, err
	}
	register("new", `{"format":2,"id":"new"}`)
	register("old", `{"id":"old"}`)
	require.JSONEq(t, `{"id":"old"}`, succeed(r, raiseScript, "taken", raise))
	require.Equal(t, 1, register("old", ""))
	require.Empty(t, succeed(r, raiseScript, "ok", raise))
	require.Equal(t, Format, register("new", `{"format":2,"id":"new"}`))
}

func checkOutbox(t *testing.T, r *rig) {
	q := r.queue("q")
	list := func() ([]OutboxBacklog, error) { return r.Backlogs(r.ctx, q.Shard) }
	require.Empty(t, succeed(r, outboxScript, "ok", list))
	for _, body := range []string{"one", "two"} {
		r.commit(new(Call).add(Unit{Home: q.Shard}, nil, &Put{Target: "far", Data: []byte(body)}))
	}
	backlogs := succeed(r, outboxScript, "ok", list)
	require.Equal(t, []OutboxBacklog{{Target: "far", Length: 2, Oldest: backlogs[0].Oldest}}, backlogs)
	r.requireNow(backlogs[0].Oldest.UnixMilli())

	records := succeed(r, outboxScript, "ok", func() ([]Record, error) { return r.ReadOutbox(r.ctx, q.Shard, "far") })
	positions := []string{records[0].Position, records[1].Position}
	require.Equal(t, []Record{{Position: positions[0], Data: "one"}, {Position: positions[1], Data: "two"}}, records)
	require.NoError(t, r.outcome(outboxScript, "ok", func() error { return r.DeleteFromOutbox(r.ctx, q.Shard, "far", positions[:1]) }))
	require.Equal(t, positions[1:], succeed(r, outboxScript, "ok", func() ([]string, error) { return r.StillInOutbox(r.ctx, q.Shard, "far", positions) }))

	small := r.declare("small", Description{Settings: Settings{MaxMessages: 1, WhenFull: "remove-oldest", KeepDropped: new(true)}})
	r.send(small, "old", "new")
	records = succeed(r, outboxScript, "ok", func() ([]Record, error) { return r.ReadOutbox(r.ctx, small.Shard, DeadTarget) })
	require.Equal(t, []Record{{Position: records[0].Position, Data: "old", Death: &Death{Reason: "EVICTED"}}}, records)
}

func checkMarkers(t *testing.T, r *rig) {
	q := r.queue("q")
	for _, marker := range []string{"a/1", "a/2", "b/1"} {
		r.commit(new(Call).add(Unit{Home: q.Shard, Marker: marker}, nil, q.put("one")))
	}
	open := succeed(r, markersScript, "ok", func() ([]string, error) { return r.ConfirmMarkers(r.ctx, q.Shard, time.Hour, []string{"a/1"}, "a/") })
	require.Equal(t, []string{"a/2"}, open)
	r.requireNow(int64(r.raw.ZScore(r.ctx, string(q.Shard)+":markers", "a/1").Val()) - time.Hour.Milliseconds())
}

func checkTouch(t *testing.T, r *rig) {
	require.NoError(t, r.Probe(r.ctx, r.Root()))
	require.Empty(t, r.dump())
}

func numbered(n int) []string {
	texts := make([]string, n)
	for i := range texts {
		texts[i] = strconv.Itoa(i)
	}
	return texts
}
