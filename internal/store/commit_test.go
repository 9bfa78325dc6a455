package store

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/eilbote/eilbote/internal/testenv"
)

func checkCommit(t *testing.T, r *rig) {
	q, small := r.queue("q"), r.declare("small", Description{Settings: Settings{MaxMessages: 1}})
	unit := Unit{Home: q.Shard}
	commit := func(from Sender, deadline int64, c *Call) func() (Outcome, error) {
		return func() (Outcome, error) { return r.Commit(r.ctx, from, deadline, c) }
	}
	send := new(Call).add(unit, nil, q.put("one"))
	first := r.nextSender()
	require.Zero(t, succeed(r, commitScript, "plain", commit(first, forever, send)))
	require.Zero(t, succeed(r, commitScript, "repeated", commit(first, forever, send)))

	late := r.nextSender()
	require.Equal(t, Outcome{Late: true}, succeed(r, commitScript, "late", commit(late, 1, send)))
	require.Equal(t, Outcome{Late: true}, succeed(r, commitScript, "late", commit(late, forever, send)))
	require.Equal(t, Outcome{Late: true}, succeed(r, commitScript, "late", commit(first, forever, send)))

	outdated := q.put("two")
	outdated.Version = "outdated"
	require.Equal(t, Outcome{Stale: []Shard{q.Shard}}, succeed(r, commitScript, "stale", commit(r.nextSender(), forever, new(Call).add(unit, nil, outdated))))
	require.EqualValues(t, 1, r.report(q.Mailbox).In)

	member, read := r.join(q.Mailbox, "c.1")
	e := &r.take(read, 1)[0]
	retry := &Settle{Mailbox: q.Mailbox, Member: member.Name, Entry: e, Return: AtOnce, Marks: Marks{Priority: 4, Deliveries: 1, Returned: true}}
	keyed := q.put("keyed")
	keyed.DedupeKey, keyed.DedupeFrom, keyed.DedupeWindow = "key", r.Clock.Millis(), lease.Milliseconds()
	marked, chained := Unit{Home: q.Shard, Marker: "marker"}, Unit{Home: q.Shard, Chain: 1}
	mixed := new(Call).
		add(unit, retry, nil).
		add(unit, retry, q.put("never")).
		add(chained, nil, small.put("fits")).
		add(chained, nil, small.put("never")).
		add(chained, nil, q.put("never")).
		add(Unit{Home: q.Shard, Deadline: 1}, nil, q.put("never")).
		add(unit, nil, keyed).
		add(unit, nil, keyed).
		add(marked, nil, q.put("marked")).
		add(marked, nil, q.put("never")).
		add(unit, nil, &Put{Target: "far", Data: []byte("forwarded")})
	from, verdicts := r.nextSender(), []Verdict{{Unit: 1, Refusal: Gone}, {Unit: 3, Refusal: Full}, {Unit: 4, Refusal: Skipped}, {Unit: 5, Refusal: Late}}
	require.Equal(t, Outcome{Verdicts: verdicts, Outboxed: []Outboxed{{q.Shard, "far"}}, Duplicates: []string{"keyed"}},
		succeed(r, commitScript, "ok", commit(from, forever, mixed)))
	require.Equal(t, Outcome{Verdicts: verdicts},
		succeed(r, commitScript, "repeated", func() (Outcome, error) { return r.Recall(r.ctx, from, r.Clock.Millis()) }))
	entries := r.take(read, 9)
	require.Equal(t, []string{"one", "keyed", "marked"}, bodies(entries))
	require.Equal(t, retry.Marks, entries[0].Marks)

	// A lane that is not a stream makes the script fail after it has written its record.
	require.NoError(t, r.raw.Set(r.ctx, q.key()+":4", "not a stream", 0).Err())
	from = r.nextSender()
	_, err := r.Commit(r.ctx, from, forever, send)
	require.ErrorContains(t, err, "WRONGTYPE")
	_, err = expect(r, commitScript, "broken", commit(from, forever, send))
	require.ErrorIs(t, err, ErrBroken)
}

func TestCommitRefusesWhatDoesNotFit(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.OwnRedis(t).URL())
	topic := r.topic("t", numbered(40)...)
	unit, far := Unit{Home: topic.Shard}, &Put{Target: "far", Data: []byte("x")}
	verdicts := func(c *Call) []Verdict {
		out, err := r.Commit(r.ctx, r.nextSender(), forever, c)
		require.NoError(t, err)
		return out.Verdicts
	}
	var long Call
	for range 10_000 {
		long.add(unit, nil, far)
	}
	require.Equal(t, []Verdict{{10_000, Backlog, "far"}}, verdicts(long.add(Unit{Home: topic.Shard, Bounded: true}, nil, far)))

	require.NoError(t, r.raw.ConfigSet(r.ctx, "maxmemory", "20mb").Err())
	require.Equal(t, []Verdict{{0, Oversize, "39000000"}}, verdicts(new(Call).add(unit, nil, topic.put(strings.Repeat("x", 1_000_000)))))

	require.NoError(t, r.raw.ConfigSet(r.ctx, "maxmemory", "1").Err())
	require.Equal(t, []Verdict{{Refusal: OutOfMemory}}, verdicts(new(Call).add(unit, nil, topic.put("x"))))
	require.Empty(t, verdicts(new(Call).add(Unit{Home: topic.Shard, Forced: true}, nil, topic.put("x"))))
}

func TestAnUnknownVerdictIsAnError(t *testing.T) {
	t.Parallel()
	r := newRig(t, "embedded")
	for _, verdicts := range []string{"0 surprise", "first gone", "0 gone\n1"} {
		*r.tap = tap{script: commitScript, forged: new(any([]any{"repeated", r.Clock.Millis(), verdicts}))}
		_, err := r.Commit(r.ctx, r.nextSender(), forever, &Call{})
		require.ErrorContains(t, err, "unexpected reply from commit.lua: the verdict")
	}
}

// The fast commit looks up only the last entry of a call that acknowledges.
func TestAcknowledgingRefusesEachEntryThatHasEnded(t *testing.T) {
	t.Parallel()
	testenv.Brokers(t, func(t *testing.T, url string) {
		r := newRig(t, url)
		q := r.queue("q")
		r.send(q, numbered(30)...)
		member, read := r.join(q.Mailbox, "c.1")
		entries := r.take(read, 29)
		acknowledge := func(from Sender, name string, entries ...Entry) []Verdict {
			var c Call
			for i := range entries {
				c.add(Unit{Home: q.Shard}, &Settle{Mailbox: q.Mailbox, Member: name, Entry: &entries[i]}, nil)
			}
			out, err := r.Commit(r.ctx, from, forever, &c)
			require.NoError(t, err)
			return out.Verdicts
		}
		require.Len(t, acknowledge(r.nextSender(), "other.1", entries...), len(entries))
		require.Empty(t, acknowledge(r.nextSender(), member.Name, entries[0], entries[7]))

		from, gone := r.nextSender(), []Verdict{{Unit: 0, Refusal: Gone}, {Unit: 7, Refusal: Gone}}
		require.Equal(t, gone, acknowledge(from, member.Name, entries[:28]...))
		require.Equal(t, gone, acknowledge(from, member.Name, entries[:28]...), "a repeat")
		require.Equal(t, []Verdict{{Unit: 0, Refusal: Gone}}, acknowledge(r.nextSender(), member.Name, entries[27:]...))

		last := r.take(read, 9)
		require.Equal(t, numbered(30)[29:], bodies(last))
		require.EqualValues(t, 29, r.report(q.Mailbox).Out)
		require.EqualValues(t, len(last[0].Data), r.report(q.Mailbox).Bytes)
		require.EqualValues(t, 1, r.raw.XLen(r.ctx, q.key()+":4").Val())
	})
}

// Two namespaces get the same random calls. In one of them each unit has a deadline,
// which never passes but keeps the call from the fast commit.
func TestTheFastCommitLeavesTheSameKeysAsTheGeneralOne(t *testing.T) {
	t.Parallel()
	testenv.Brokers(t, func(t *testing.T, url string) {
		for seed := range uint64(3) {
			fast, general := newWorkload(t, url, seed, 0), newWorkload(t, url, seed, forever)
			plain := map[string]int{}
			for step := range 40 {
				kind, status := fast.step()
				if status == "plain" {
					plain[kind]++
				}
				_, status = general.step()
				require.Equal(t, "ok", status)
				require.Equal(t, general.dump(), fast.dump(), "seed %d, step %d: %s", seed, step, kind)
			}
			require.Equal(t, []string{"ack", "ack and send", "send"}, sortedKeys(plain), "seed %d: the kinds of call that were fast", seed)
		}
	})
}

// A workload consumes from a queue, and sends to it, to a second queue and to a topic.
type workload struct {
	*rig
	random   *rand.Rand
	deadline int64
	places   []place
	member   Member
	source   Reader
	idle     Reader // waits at the second queue
	held     []Entry
}

func newWorkload(t *testing.T, url string, seed uint64, deadline int64) *workload {
	w := &workload{rig: newRig(t, url), random: rand.New(rand.NewPCG(seed, 0)), deadline: deadline}
	w.places = []place{w.queue("source"), w.queue("second"), w.topic("topic", "a", "b", "c")}
	w.member, w.source = w.join(w.places[0].Mailbox, "c.1")
	_, w.idle = w.join(w.places[1].Mailbox, "d.1")
	return w
}

// step makes one call whose units have one shape.
func (w *workload) step() (kind, status string) {
	w.held = append(w.held, w.take(w.source, w.random.IntN(40))...)
	if w.random.IntN(8) == 0 {
		w.take(w.idle, 1000) // runs dry, so that the next send must ring its bell
	}
	if w.random.IntN(2) == 0 {
		w.random.Shuffle(len(w.held), func(i, j int) { w.held[i], w.held[j] = w.held[j], w.held[i] })
	}
	kind = []string{"send", "ack", "ack and send"}[w.random.IntN(3)]
	to, count, priority := w.places[w.random.IntN(3)], 1+w.random.IntN(24), []int{4, 4, 4, 7}[w.random.IntN(4)]
	if len(w.held) == 0 {
		kind, to = "send", w.places[0]
	}
	var settled []Entry
	if kind != "send" {
		lane, rest := w.held[0].Lane, []Entry(nil)
		for _, e := range w.held {
			if e.Lane == lane && len(settled) < count {
				settled = append(settled, e)
			} else {
				rest = append(rest, e)
			}
		}
		w.held, count = rest, len(settled)
	}
	var c Call
	for i := range count {
		var settle *Settle
		var put *Put
		if kind != "send" {
			settle = &Settle{Mailbox: w.member.Mailbox, Member: w.member.Name, Entry: &settled[i]}
		}
		if kind != "ack" {
			put = to.put(fmt.Sprintf("%d/%d%s", w.sequence, i, strings.Repeat("x", w.random.IntN(50))))
			put.Marks.Priority = priority
		}
		c.add(Unit{Home: w.member.Shard, Deadline: w.deadline}, settle, put)
	}
	return kind, w.commit(&c)
}

// dump returns the namespace's keys and values, without what differs from run to
// run: stream IDs, versions and the ends of leases.
func (r *rig) dump() map[string]any {
	r.t.Helper()
	keys, err := r.raw.Keys(r.ctx, r.namespace+":*").Result()
	require.NoError(r.t, err)
	all := map[string]any{}
	for _, key := range keys {
		var value any
		switch kind := r.raw.Type(r.ctx, key).Val(); kind {
		case "string":
			value = []any{r.raw.Get(r.ctx, key).Val(), r.raw.PTTL(r.ctx, key).Val() > 0}
		case "hash":
			fields := r.raw.HGetAll(r.ctx, key).Val()
			delete(fields, "version")
			value = fields
		case "zset":
			value = r.raw.ZRange(r.ctx, key, 0, -1).Val()
		case "stream":
			value = r.dumpStream(key)
		default:
			r.t.Fatalf("%s is a %q", key, kind)
		}
		all[strings.TrimPrefix(key, r.namespace)] = value
	}
	return all
}

func (r *rig) dumpStream(key string) []string {
	pending, err := r.raw.XPendingExt(r.ctx, &redis.XPendingExtArgs{Stream: key, Group: group, Start: "-", End: "+", Count: 10_000}).Result()
	if err != nil {
		require.ErrorIs(r.t, err, redis.Nil) // miniredis's empty list
	}
	lines := []string{fmt.Sprint(len(pending), " pending")}
	for _, item := range r.raw.XRange(r.ctx, key, "-", "+").Val() {
		leased := slices.ContainsFunc(pending, func(p redis.XPendingExt) bool { return p.ID == item.ID })
		lines = append(lines, fmt.Sprint(item.Values, leased))
	}
	return lines
}
