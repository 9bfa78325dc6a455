package servers_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/eilbote/eilbote/internal/connect"
	"github.com/eilbote/eilbote/internal/testenv"
)

func TestClusterRepairsSlotsThatAreUnservedOrHalfMoved(t *testing.T) {
	t.Parallel()
	ctx, c := t.Context(), testenv.OwnCluster(t, 1)
	const unserved, halfMoved = "{b}", "{f}" // both on the first shard
	from, to := c.Nodes[0], c.Nodes[1]
	keys := []string{unserved + "1", halfMoved + "1", halfMoved + "2", halfMoved + "3"}
	for _, key := range keys {
		require.NoError(t, from.Do(ctx, "set", key, "kept").Err())
	}
	require.NoError(t, c.AwaitAgreement(ctx))
	_, port, _ := strings.Cut(to.Addr(), ":")
	require.NoError(t, errors.Join(
		from.Do(ctx, "cluster", "delslots", connect.Slot(unserved)).Err(),
		to.Do(ctx, "cluster", "setslot", connect.Slot(halfMoved), "importing", from.Do(ctx, "cluster", "myid").Val()).Err(),
		from.Do(ctx, "cluster", "setslot", connect.Slot(halfMoved), "migrating", to.Do(ctx, "cluster", "myid").Val()).Err(),
		from.Do(ctx, "migrate", "127.0.0.1", port, keys[1], 0, 5000).Err(),
	))
	require.ErrorContains(t, from.Do(ctx, "get", keys[0]).Err(), "Hash slot not served")
	soon, cancel := context.WithTimeout(ctx, 300*time.Millisecond)
	defer cancel()
	require.Error(t, c.AwaitAgreement(soon))
	require.Contains(t, c.Describe(ctx), "->-")

	repaired, err := c.Repair(ctx)
	require.NoError(t, err)
	require.ElementsMatch(t, []int{connect.Slot(unserved), connect.Slot(halfMoved)}, repaired)
	require.Equal(t, "kept", from.Do(ctx, "get", keys[0]).Val())
	for _, key := range keys[1:] {
		require.Equal(t, "kept", to.Do(ctx, "get", key).Val(), key)
	}
}
