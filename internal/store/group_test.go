package store

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/eilbote/eilbote/internal/testenv"
)

func checkGroup(t *testing.T, r *rig) {
	q := r.queue("q")
	var c Call
	for _, body := range numbered(402) {
		put := q.put(body)
		put.Marks.Group = GroupMark("a b")
		c.add(Unit{Home: q.Shard}, nil, put)
	}
	r.commit(&c)
	change := func(m Mailbox, c GroupChange) func() error {
		return func() error { return r.ChangeGroup(r.ctx, m, "a b", c) }
	}
	require.NoError(t, r.outcome(groupScript, "ok", change(q.Mailbox, PauseGroup(true))))
	require.NoError(t, r.outcome(groupScript, "ok", change(q.Mailbox, LimitGroup(Rate{Limit: 3, Per: time.Hour}))))
	rules, err := r.GroupRules(r.ctx, q.Mailbox)
	require.NoError(t, err)
	require.Equal(t, map[string]GroupRules{"a b": {Paused: true, Rate: &Rate{Limit: 3, Per: time.Hour}}}, rules)

	_, read := r.join(q.Mailbox, "c.1")
	require.Empty(t, r.take(read, 1))
	require.EqualValues(t, 1, r.report(q.Mailbox).Parked)
	purge := func() (int64, error) {
		n, _, err := r.PurgeBehind(r.ctx, q.Mailbox, "a b")
		return n, err
	}
	require.EqualValues(t, 401, succeed(r, groupScript, "more", purge)+succeed(r, groupScript, "ok", purge))
	require.NoError(t, r.outcome(groupScript, "ok", change(q.Mailbox, PauseGroup(false))))
	require.Equal(t, []string{"0"}, bodies(r.take(read, 2)))
	require.ErrorIs(t, r.outcome(groupScript, "gone", change(r.missing(), PauseGroup(true))), ErrGone)
}

// One call ends the heads of more groups than a script advances at once.
func TestEachGroupAdvancesOnceWhenManyHeadsEnd(t *testing.T) {
	t.Parallel()
	testenv.Brokers(t, func(t *testing.T, url string) {
		r := newRig(t, url)
		q, groups := r.queue("q"), numbered(210)
		var c Call
		want := make([][]string, 3)
		for round := range want {
			for i, group := range groups[:len(groups)-3*round] {
				put := q.put(group + "/" + groups[round])
				put.Marks.Group, put.Marks.Priority = GroupMark(group), 4+i%2*round
				if i%7 == round {
					put.Marks.Expires = forever
				}
				c.add(Unit{Home: q.Shard}, nil, put)
				want[round] = append(want[round], string(put.Data))
			}
		}
		r.commit(&c)
		member, read := r.join(q.Mailbox, "c.1")
		for _, heads := range want {
			taken := r.take(read, 500)
			require.ElementsMatch(t, heads, bodies(taken))
			var c Call
			for i := range taken {
				c.add(Unit{Home: q.Shard}, &Settle{Mailbox: q.Mailbox, Member: member.Name, Entry: &taken[i]}, nil)
			}
			r.commit(&c)
		}
		require.Zero(t, r.raw.Exists(r.ctx, q.key()+":groups", q.key()+":aside", q.key()+":expiry").Val())
	})
}
