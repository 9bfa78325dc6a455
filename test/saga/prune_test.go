package saga_test

import (
	"context"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/eilbote/eilbote/internal/sagastore"
	"github.com/eilbote/eilbote/internal/testenv"
	"github.com/eilbote/eilbote/internal/testenv/rig"
	"github.com/eilbote/eilbote/internal/txn"
	"github.com/eilbote/eilbote/saga"
)

func TestInstancesWithLongHistoriesArePrunedFewAtATime(t *testing.T) {
	inWorlds(t, func(t *testing.T, w world) {
		ending := onStart(func(_ context.Context, i *instance, _ *rig.Delivery) error {
			i.End("done")
			return nil
		})
		w.run(saga.Config{}, ending)
		for _, key := range []string{"a", "b", "c"} {
			w.Send(starts, "", forKey(key))
		}
		w.awaitResults("ran", 3)
		store, err := sagastore.Open(w.Context(), (*txn.Manager)(w.Tx), "Process", time.Minute)
		require.NoError(t, err)
		for events, want := range map[int]int{10: 3, 6_000: 2, 100_000: 1} {
			_, err := w.DB.ExecContext(w.Context(), "UPDATE eilbote_sagas SET events = $1", events)
			require.NoError(t, err)
			keys, err := store.Prunable(w.Context(), math.MaxInt64)
			require.NoError(t, err)
			require.Len(t, keys, want)
		}

		w.another().run(saga.Config{Retain: time.Millisecond}, ending)
		testenv.EventuallyEqual(t, 0, func() int { return w.Count("eilbote_sagas") })
	})
}
