package upkeep_test

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/eilbote/eilbote/internal/connect"
	"github.com/eilbote/eilbote/internal/embedded"
	"github.com/eilbote/eilbote/internal/engine/catalog"
	"github.com/eilbote/eilbote/internal/engine/commit"
	"github.com/eilbote/eilbote/internal/engine/outbox"
	"github.com/eilbote/eilbote/internal/engine/upkeep"
	"github.com/eilbote/eilbote/internal/store"
	"github.com/eilbote/eilbote/internal/telemetry"
	"github.com/eilbote/eilbote/internal/testenv"
	"github.com/eilbote/eilbote/message"
)

const lease = 300 * time.Millisecond

func startServer(t *testing.T) *embedded.Instance {
	t.Helper()
	server, err := embedded.Start("", "")
	require.NoError(t, err)
	t.Cleanup(server.Close)
	return server
}

// start runs the upkeep of one client, whose presence is its name.
func start(t *testing.T, server *embedded.Instance, name string) (*upkeep.Upkeep, *catalog.Broker) {
	t.Helper()
	config := catalog.Config{Namespace: "test", Lease: lease, Logger: slog.New(slog.DiscardHandler), Telemetry: telemetry.New(nil, nil)}
	c, err := catalog.Connect(t.Context(), config, map[string]connect.Config{catalog.DefaultBroker: {URL: server.URL()}})
	require.NoError(t, err)
	t.Cleanup(func() { _ = c.Disconnect() }) // a test may have done so
	committer := commit.NewCommitter(c)
	relays := outbox.NewRelays(committer, func(context.Context) []outbox.Wait { return nil })
	u := upkeep.NewUpkeep(c, committer, relays, func(*catalog.Broker, string) (string, []store.Listener) { return name, nil })
	require.NoError(t, u.Start(t.Context()))
	return u, c.Default()
}

func presences(t *testing.T, b *catalog.Broker) []string {
	t.Helper()
	all, err := b.Store.Presences(t.Context())
	require.NoError(t, err)
	return all
}

func exists(t *testing.T, b *catalog.Broker, d message.Destination) bool {
	t.Helper()
	_, _, err := b.Store.Declare(t.Context(), d.Name(), 0, store.Read, store.Description{})
	if !errors.Is(err, store.ErrGone) {
		require.NoError(t, err)
	}
	return err == nil
}

func TestLeaveRemovesThePresenceAndTemporaryDestinations(t *testing.T) {
	t.Parallel()
	u, b := start(t, startServer(t), "leaver")
	queue, err := u.CreateTemporary(t.Context(), b, false)
	require.NoError(t, err)
	require.True(t, exists(t, b, queue))
	require.Equal(t, []string{"leaver"}, presences(t, b))

	u.Leave(t.Context())
	require.False(t, exists(t, b, queue))
	require.Empty(t, presences(t, b))
}

func TestHeartbeatDeletesOnlyWhatADeadClientLeft(t *testing.T) {
	t.Parallel()
	server := startServer(t)
	survivor, b := start(t, server, "survivor")
	kept, err := survivor.CreateTemporary(t.Context(), b, false)
	require.NoError(t, err)
	victim, victimBroker := start(t, server, "victim")
	orphan, err := victim.CreateTemporary(t.Context(), victimBroker, false)
	require.NoError(t, err)

	require.NoError(t, victimBroker.Catalog.Disconnect())
	testenv.Eventually(t, "the orphan to be deleted", func() bool { return !exists(t, b, orphan) })
	require.True(t, exists(t, b, kept))
	require.NotContains(t, presences(t, b), "victim")
}

func TestOnlyItsOwnerDeletesATemporaryDestination(t *testing.T) {
	t.Parallel()
	server := startServer(t)
	owner, b := start(t, server, "owner")
	other, _ := start(t, server, "other")
	topic, err := owner.CreateTemporary(t.Context(), b, true)
	require.NoError(t, err)

	require.ErrorContains(t, owner.DeleteTemporary(t.Context(), message.Queue("Bills")), "it is not temporary")
	require.ErrorIs(t, other.DeleteTemporary(t.Context(), topic), catalog.ErrNotFound)
	require.NoError(t, owner.DeleteTemporary(t.Context(), topic))
	require.False(t, exists(t, b, topic))
	require.ErrorIs(t, owner.DeleteTemporary(t.Context(), topic), catalog.ErrNotFound)
}

func TestHeartbeatFollowsAnOutage(t *testing.T) {
	t.Parallel()
	server := startServer(t)
	_, b := start(t, server, "client")
	server.Miniredis().SetError("LOADING Redis is loading the dataset in memory")
	testenv.Eventually(t, "the outage to be seen", func() bool { return store.IsTransient(b.Health.Get()) })
	server.Miniredis().SetError("")
	testenv.Eventually(t, "the broker to be back", func() bool { return b.Health.Get() == nil })
}
