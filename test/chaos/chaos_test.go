package main_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eilbote/eilbote/internal/testenv"
	"github.com/eilbote/eilbote/test/internal/chaos"
	"github.com/eilbote/eilbote/test/internal/chaos/check"
)

// logTail is how much of each worker's log a failed test shows.
const logTail = 1500

func run(t *testing.T, c chaos.Config) chaos.Result {
	t.Helper()
	c.Dir, c.Logf = t.TempDir(), t.Logf
	t.Cleanup(func() {
		logs, _ := filepath.Glob(filepath.Join(c.Dir, "*.log"))
		for _, path := range logs {
			if text, err := os.ReadFile(path); err == nil && t.Failed() {
				t.Logf("%s ends with:\n%s", filepath.Base(path), text[max(0, len(text)-logTail):])
			}
		}
	})
	result, err := chaos.Run(t.Context(), c)
	if result.Verdicts != nil {
		t.Log(result)
	}
	testenv.Need(t, err)
	require.Equal(t, c.Faults, result.Faults)
	require.GreaterOrEqual(t, result.Verdicts[check.Accepted], c.Messages)
	require.NotZero(t, result.Ticks)
	require.NotZero(t, result.Timers)
	require.NotZero(t, result.Sagas)
	require.Greater(t, result.Stories, c.Messages)
	return result
}

// Between them, the short runs have every kind of fault that Eilbote promises to survive.
func TestShortRun(t *testing.T) {
	testenv.Slow(t, testenv.Builds)
	t.Parallel()
	worker, err := chaos.Build(t.Context(), t.TempDir(), nil)
	require.NoError(t, err)
	for _, c := range []chaos.Config{
		{Topology: chaos.Cluster, Replicas: 1, Faults: 7, Only: []string{"reshard", "cluster-failover", "crash-master", "kill", "cut", "drop-reply", "redeploy"}},
		{Topology: chaos.Sentinel, Replicas: 1, Faults: 4, Only: []string{"crash-master", "freeze-redis", "kill", "freeze"}},
		{Topology: chaos.Single, Faults: 10, Only: []string{"restart-redis", "restart-postgres", "failover-postgres", "disconnect", "late-commit", "black-hole", "drop-sql-reply", "kill-before-ack"}},
	} {
		t.Run(string(c.Topology), func(t *testing.T) {
			t.Parallel()
			c.Worker, c.Seed, c.Messages = worker, 1, 1000
			result := run(t, c)
			require.True(t, result.Clean(), result.String())
		})
	}
}
