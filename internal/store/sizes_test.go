package store

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eilbote/eilbote/internal/testenv"
)

var largeBody = strings.Repeat("x", 5<<20)

// delay stores messages that are never due.
func (r *rig) delay(p place, bodies ...string) {
	r.t.Helper()
	for _, body := range bodies {
		put := p.put(body)
		put.Due = forever
		r.commit(new(Call).add(Unit{Home: p.Shard}, nil, put))
	}
}

// readDirectly returns how many of 100 entries one direct read gets.
func (r *rig) readDirectly(read Reader) int {
	r.t.Helper()
	_, err := read.Take(r.ctx, 0, false)
	require.NoError(r.t, err)
	f, err := read.Read(r.ctx, 100, "4", nil)
	require.NoError(r.t, err)
	return len(f.Entries)
}

func TestALargeMessageShortensNoReadOfOthers(t *testing.T) {
	t.Parallel()
	testenv.Brokers(t, func(t *testing.T, url string) {
		r := newRig(t, url)
		q := r.queue("q")
		member, read := r.join(q.Mailbox, "c.1")
		r.delay(q, "tomorrow")
		r.send(q, largeBody, largeBody, largeBody)
		r.send(q, numbered(200)...)
		for range 3 {
			taken := r.take(read, 100)
			require.LessOrEqual(t, len(strings.Join(bodies(taken), "")), 2*len(largeBody)+1000)
			var c Call
			for i := range taken {
				c.add(Unit{Home: q.Shard}, &Settle{Mailbox: q.Mailbox, Member: member.Name, Entry: &taken[i]}, nil)
			}
			r.commit(&c)
		}
		require.False(t, r.raw.HExists(r.ctx, q.key(), "large").Val())
		r.send(q, numbered(200)...)
		require.Equal(t, 100, r.readDirectly(read), "after they have ended")

		r.delay(q, largeBody)
		require.Equal(t, 100, r.readDirectly(read), "while one waits")
	})
}

func TestScriptsReadOnWhileEntriesAreSmall(t *testing.T) {
	t.Parallel()
	testenv.Brokers(t, func(t *testing.T, url string) {
		r := newRig(t, url)
		q := r.queue("q")
		_, read := r.join(q.Mailbox, "c.1")
		r.send(q, numbered(300)...)
		r.send(q, largeBody, largeBody, largeBody)
		require.Equal(t, 1, r.readDirectly(read))
		require.Len(t, r.take(read, 50), 50)

		page, next, err := r.Page(r.ctx, q.Mailbox, "4", "", false)
		require.NoError(t, err)
		require.Len(t, page, 200)
		page, _, err = r.Page(r.ctx, q.Mailbox, "4", next, false)
		require.NoError(t, err)
		require.Len(t, page, 49+2, "a page ends once it is heavy")

		purged, err := r.Purge(r.ctx, q.Mailbox)
		require.NoError(t, err)
		require.EqualValues(t, 249+1, purged)
	})
}

func TestATakeIsBoundedAcrossLanes(t *testing.T) {
	t.Parallel()
	testenv.Brokers(t, func(t *testing.T, url string) {
		r := newRig(t, url)
		q := r.queue("q")
		_, read := r.join(q.Mailbox, "c.1")
		for i := range 8 {
			put := q.put(largeBody[:2<<20])
			put.Marks.Priority = i / 2 // no lane has enough to fill a read
			r.commit(new(Call).add(Unit{Home: q.Shard}, nil, put))
		}
		for range 2 {
			f, err := read.Take(r.ctx, 100, true)
			require.NoError(t, err)
			require.Equal(t, 4, len(f.Entries)) //nolint:testifylint // Len would print the bodies
			require.False(t, f.Dry)
		}
	})
}

func TestLargeMessagesOfTheFirstReleaseShortenReads(t *testing.T) {
	t.Parallel()
	testenv.Brokers(t, func(t *testing.T, url string) {
		r := newRig(t, url)
		q := r.queue("q")
		_, read := r.join(q.Mailbox, "c.1")
		r.send(q, "small", "small")
		r.send(q, largeBody, largeBody, largeBody)
		require.NoError(t, r.raw.HDel(r.ctx, q.key(), "large").Err()) // it counts nothing
		require.Equal(t, 1, r.readDirectly(read))
	})
}
