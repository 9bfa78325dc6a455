package telemetry_test

import (
	"context"
	"errors"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/fx"

	"github.com/eilbote/eilbote/framework"
	"github.com/eilbote/eilbote/tx"
	"github.com/eilbote/eilbote/tx/sqlite"
)

// This is here because the framework's own tests may not import a SQL driver.
func TestTheAppsDatabaseClosesLast(t *testing.T) {
	t.Parallel()
	open := func() *tx.Database {
		db, err := sqlite.Open(filepath.Join(t.TempDir(), "app.db"))
		require.NoError(t, err)
		return db
	}

	db, usedAtStop := open(), errors.New("the stop hook did not run")
	s := start(t, "billing", embedded(t), fx.Provide(func(lc fx.Lifecycle) *tx.Database {
		lc.Append(fx.StopHook(func(ctx context.Context) { usedAtStop = db.DB().PingContext(ctx) }))
		return db
	}))
	require.NoError(t, s.Stop(t.Context()))
	require.NoError(t, usedAtStop)
	require.ErrorContains(t, db.DB().PingContext(t.Context()), "closed")

	db = open()
	require.ErrorContains(t, fx.New(fx.NopLogger, framework.Module("billing", fx.Supply(db))).Err(), "no broker is set")
	require.ErrorContains(t, db.DB().PingContext(t.Context()), "closed")
}
