package store

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/eilbote/eilbote/internal/testenv"
)

// A crowd is a queue with members that have found nothing to take, in the order of their numbers.
type crowd struct {
	*rig
	place   place
	members []Member
	readers []Reader
}

func onCrowd(t *testing.T, size int, test func(*testing.T, *crowd)) {
	t.Helper()
	t.Parallel()
	testenv.Brokers(t, func(t *testing.T, url string) {
		c := &crowd{rig: newRig(t, url)}
		c.place = c.queue("q")
		for i := range size {
			member, read := c.join(c.place.Mailbox, MemberName(fmt.Sprintf("c%02d", i), 0))
			c.members, c.readers = append(c.members, member), append(c.readers, read)
		}
		c.allTake()
		test(t, c)
	})
}

func (c *crowd) allTake() {
	for _, read := range c.readers {
		require.Empty(c.t, c.take(read, 1))
	}
}

// rung returns the numbers of the members whose bell has rung since their last take.
func (c *crowd) rung() (numbers []int) {
	for i, m := range c.members {
		if c.raw.XLen(c.ctx, m.key()+":bell:"+m.Name).Val() > 0 {
			numbers = append(numbers, i)
		}
	}
	return numbers
}

func TestMembersAreRungInTurnAndOnlyWhileThereIsWork(t *testing.T) {
	onCrowd(t, 8, func(t *testing.T, c *crowd) {
		c.send(c.place, "a")
		require.Equal(t, []int{0, 1}, c.rung())
		require.Len(t, c.take(c.readers[0], 1), 1)
		require.Empty(t, c.take(c.readers[1], 1))
		require.Empty(t, c.rung())

		c.send(c.place, "b", "c")
		require.Equal(t, []int{2, 3}, c.rung())
		require.Len(t, c.take(c.readers[2], 1), 1)
		require.Equal(t, []int{3, 4, 5}, c.rung())
		require.Len(t, c.take(c.readers[3], 1), 1)
		require.Equal(t, []int{4, 5}, c.rung())
	})
}

func TestAWakeUpIsHandedOnByAMemberThatIsFullOrLeaves(t *testing.T) {
	onCrowd(t, 8, func(t *testing.T, c *crowd) {
		require.NoError(t, c.Leave(c.ctx, c.members[0], []string{"4/1-1"})) // it stays, without a bell
		c.send(c.place, "a")
		require.Equal(t, []int{1, 2}, c.rung())
		require.Empty(t, c.take(c.readers[1], 0))
		require.Equal(t, []int{2, 3, 4}, c.rung())
		require.NoError(t, c.Leave(c.ctx, c.members[2], nil))
		require.Equal(t, []int{3, 4, 5, 6}, c.rung())
	})
}

func TestUpkeepRingsItsOwnMemberForWorkThatTheDeadWereRungFor(t *testing.T) {
	onCrowd(t, 8, func(t *testing.T, c *crowd) {
		renew := func() {
			_, err := c.Upkeep(c.ctx, c.place.Shard, UpkeepStep{Scope: Round, Lease: lease, Members: c.members[7:]})
			require.NoError(t, err)
		}
		renew()
		require.Empty(t, c.rung())
		c.send(c.place, "a")
		renew()
		require.Equal(t, []int{0, 1, 7}, c.rung())
	})
}

func TestEveryMemberWithASelectorIsRung(t *testing.T) {
	onCrowd(t, 8, func(t *testing.T, c *crowd) {
		for _, i := range []int{0, 1, 7} {
			c.take(c.readers[i], 0)
			_, err := c.readers[i].Choose(c.ctx, 1, nil)
			require.NoError(t, err)
		}
		c.send(c.place, "a")
		require.Equal(t, []int{0, 1, 2, 3, 7}, c.rung())
	})
}

func TestTheLineWorksBesideTheFirstRelease(t *testing.T) {
	onCrowd(t, 8, func(t *testing.T, c *crowd) {
		key := c.place.key()
		waiting := func() string { return c.raw.HGet(c.ctx, key, "waiting").Val() }
		c.take(c.readers[7], 0)
		require.NoError(t, c.raw.HSet(c.ctx, key, "waiting", waiting()+" "+c.members[7].Name).Err()) // as its take does
		c.send(c.place, "a")
		require.Equal(t, []int{0, 1, 7}, c.rung())

		// Its send rings those that the field names, and deletes the field.
		require.Equal(t, []string{"c02.0.f2", "c03.0.f2", "c04.0.f2", "c05.0.f2"}, strings.Fields(waiting()))
		require.NoError(t, c.raw.HDel(c.ctx, key, "waiting").Err())
		require.Len(t, c.take(c.readers[2], 1), 1)
		require.Equal(t, []string{"c06.0.f2"}, strings.Fields(waiting()))
	})
}

func TestTwoMembersSleepForARateAndTheOthersWaitInLine(t *testing.T) {
	onCrowd(t, 5, func(t *testing.T, c *crowd) {
		require.NoError(t, c.Apply(c.ctx, c.place.Mailbox, SetRate(1, time.Hour)))
		c.send(c.place, "a", "b")
		require.Len(t, c.take(c.readers[0], 1), 1)
		sleeps := func(i int) bool {
			f, err := c.readers[i].Take(c.ctx, 1, true)
			require.NoError(t, err)
			return f.Wait > 0
		}
		require.Equal(t, []bool{true, true, false, false, true}, []bool{sleeps(1), sleeps(2), sleeps(3), sleeps(4), sleeps(1)})
		c.take(c.readers[2], 0)
		require.Equal(t, []int{3, 4}, c.rung())
		require.True(t, sleeps(3))
	})
}

func TestSparesAreRungForAFreeSeatOrABacklogAndNotForASend(t *testing.T) {
	onCrowd(t, 12, func(t *testing.T, c *crowd) {
		mayBlock := func(i int) bool {
			f, err := c.readers[i].Take(c.ctx, 1, false)
			require.NoError(t, err)
			require.True(t, f.ReliedOn)
			return f.MayBlock
		}
		for i := range c.readers {
			require.Equal(t, i < 8, mayBlock(i))
		}
		c.take(c.readers[0], 0)
		require.Equal(t, []int{8}, c.rung())
		require.True(t, mayBlock(8))

		c.send(c.place, "a", "b")
		require.Empty(t, c.rung())
		f, err := c.readers[1].Read(c.ctx, 1, "", nil)
		require.NoError(t, err)
		c.commit(new(Call).add(Unit{Home: c.place.Shard}, &Settle{Mailbox: c.place.Mailbox, Member: c.members[1].Name, Entry: &f.Entries[0]}, nil))
		require.Equal(t, []int{9, 10}, c.rung())

		_, err = c.Upkeep(c.ctx, c.place.Shard, UpkeepStep{Scope: Round, Lease: lease, Members: c.members[11:]})
		require.NoError(t, err)
		require.Equal(t, []int{9, 10, 11}, c.rung())
	})
}
