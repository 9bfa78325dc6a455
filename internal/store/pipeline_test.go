package store

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eilbote/eilbote/internal/testenv"
)

func TestInspectEachLoadsItsScriptAndReportsWhatIsMissing(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.OwnRedis(t).URL())
	q := r.queue("q")
	r.send(q, "1", "2")
	r.commit(new(Call).add(Unit{Home: q.Shard}, nil, &Put{Target: "far", Data: []byte("3")}))
	var mailboxes []Mailbox
	for i := range pipelineLength + 1 {
		mailboxes = append(mailboxes, Mailbox{Shard: r.Shard("missing", i)})
	}
	require.NoError(t, r.raw.ScriptFlush(r.ctx).Err())

	read, err := r.InspectEach(r.ctx, append(mailboxes, q.Mailbox), Extent{AllMailboxes: true})
	require.NoError(t, err)
	require.Len(t, read, pipelineLength+2)
	require.Zero(t, read[mailboxes[0]])
	require.EqualValues(t, 2, read[q.Mailbox].Mailboxes[0].Ready)
	require.Equal(t, "far", read[q.Mailbox].Outbox[0].Target)

	require.NoError(t, r.raw.Set(r.ctx, string(mailboxes[0].Shard), "foreign", 0).Err())
	read, err = r.InspectEach(r.ctx, []Mailbox{mailboxes[0], q.Mailbox}, Extent{AllMailboxes: true})
	require.ErrorContains(t, err, "WRONGTYPE")
	require.Len(t, read, 1)
	require.True(t, read[q.Mailbox].Exists)
}

func TestOnlyTheLatestSightingsAreKept(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Redis(t))
	var old []Listener
	for i := range 5000 {
		old = append(old, Listener{Destination: "Old" + strconv.Itoa(i), Name: "l"})
	}
	// Of equal times the names decide, so this one is the last on any clock.
	latest := Listener{Destination: "Youngest", Name: "l"}
	for _, listeners := range [][]Listener{old, {latest}} {
		_, err := r.Register(r.ctx, "client", "here", lease, 0, nil, listeners...)
		require.NoError(t, err)
	}
	sightings, err := r.Sightings(r.ctx)
	require.NoError(t, err)
	require.Len(t, sightings, 5000)
	require.Equal(t, latest, sightings[4999].Listener)
}
