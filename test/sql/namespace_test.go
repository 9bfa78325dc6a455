package sql_test

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/internal/alert"
	"github.com/eilbote/eilbote/internal/doctor"
	"github.com/eilbote/eilbote/internal/engine"
	"github.com/eilbote/eilbote/internal/engine/outbox"
	"github.com/eilbote/eilbote/internal/testenv"
	"github.com/eilbote/eilbote/internal/testenv/rig"
	"github.com/eilbote/eilbote/internal/txn"
)

func mustExec(t *testing.T, s *rig.Site, statement string, args ...any) {
	t.Helper()
	_, err := s.DB.DB().ExecContext(t.Context(), statement, args...)
	require.NoError(t, err, statement)
}

func alertsOfKind(s *rig.Site, kind alert.Kind) []alert.Alert {
	return slices.DeleteFunc((*engine.Client)(s.Client).Alerts().All(), func(a alert.Alert) bool { return a.Kind != kind })
}

// awaitAlertOfKind waits until doctor shows an alert.
func awaitAlertOfKind(t *testing.T, s *rig.Site, kind alert.Kind) alert.Alert {
	t.Helper()
	s.AwaitFinding(doctor.Kind(kind))
	return alertsOfKind(s, kind)[0]
}

// downgrade leaves the tables as the first release makes them.
func downgrade(t *testing.T, s *rig.Site) {
	t.Helper()
	require.NoError(t, s.Tx.Close(t.Context()))
	mustExec(t, s, "DROP TABLE IF EXISTS eilbote_apps; DROP TABLE IF EXISTS eilbote_contact")
	mustExec(t, s, "UPDATE eilbote_schema SET version = 1, database_id = 'FIRSTRELEASE'")
}

// leaveRow commits a send through a manager that relays nothing any more.
func leaveRow(t *testing.T, s *rig.Site, body string) {
	t.Helper()
	require.NoError(t, s.Tx.Close(t.Context()))
	_, err := s.Client.Send(s.Tx.Join(t.Context(), s.DB.DB()), rig.Out, body)
	require.NoError(t, err)
}

func TestOneAppInTwoNamespacesKeepsItsRowsApart(t *testing.T) {
	onDatabases(t, func(t *testing.T, first *rig.Site) {
		second := rig.Open(t, first.Config.URL).Attach(first.DB)
		leaveRow(t, first, "first")
		leaveRow(t, second, "second")
		for _, s := range []*rig.Site{second, first} { // the order of later starts does not matter
			again := s.Peer().Attach(s.DB)
			again.Send(rig.In, "handled")
			drain(t, again, func(ctx context.Context, d *rig.Delivery) error { return again.Forward(ctx, d) })
			require.NoError(t, again.Tx.Close(t.Context()))
		}
		require.Equal(t, []string{"first", "handled"}, first.Arrived(2))
		require.Equal(t, []string{"second", "handled"}, second.Arrived(2))
		require.Equal(t, 1, first.Count("eilbote_inbox WHERE app = 'app'"))
		require.Equal(t, 1, first.Count("eilbote_inbox WHERE app = 'app@"+second.Config.Namespace+"'"))
	})
}

func TestUpgradeOfASharedDatabaseRepeatsNoMessageInFlight(t *testing.T) {
	testenv.Slow(t, testenv.Waits)
	onDatabases(t, func(t *testing.T, s *rig.Site) {
		s.SendAll(rig.In, []string{"a", "b"})
		s.CommitUnacknowledged(2)
		mustExec(t, s, "DELETE FROM eilbote_outbox")
		downgrade(t, s)
		other := rig.Open(t, s.Config.URL).Attach(s.DB) // another namespace is upgraded first

		upgraded := s.Peer().Attach(s.DB)
		s.EndLeases()
		s.Send(rig.In, "c")
		drain(t, upgraded, upgraded.Forward)
		require.Equal(t, []string{"a", "b", "c"}, s.Rows())
		require.Equal(t, 3, s.Count("eilbote_inbox WHERE app = 'app'"), "the rows that a process of the first release looks for")
		require.Equal(t, 1, s.Count("eilbote_inbox WHERE app LIKE 'app@%'"))

		for _, idle := range []*rig.Site{s, other} { // or they prune too, in the background
			require.NoError(t, idle.Tx.Close(t.Context()))
		}
		require.Equal(t, 2, prune(t, upgraded), "pruning takes both rows of its own message, and no others")
	}, shortLease)
}

// A failover brings a message back without the mark that it is in doubt.
func TestUpgradeOfASharedDatabaseKnowsAMessageThatRedisBringsBack(t *testing.T) {
	onDatabases(t, func(t *testing.T, s *rig.Site) {
		s.Send(rig.In, "a")
		bringBack := saveLane(t, s)
		drain(t, s, s.Forward)
		downgrade(t, s)
		rig.Open(t, s.Config.URL).Attach(s.DB)

		bringBack()
		upgraded := s.Peer().Attach(s.DB)
		drain(t, upgraded, upgraded.Forward)
		require.Equal(t, []string{"a"}, s.Rows())
	})
}

// undeletable is the outbox of a process that is killed before it deletes what it has relayed.
type undeletable struct{ outbox.Outbox }

func (undeletable) Delete(context.Context, string, []string) error { return errFailed }

func TestRowsOfARenamedAppAreReportedAndTakenOverOnce(t *testing.T) {
	testenv.Slow(t, testenv.Waits)
	onDatabases(t, func(t *testing.T, old *rig.Site) {
		leaveRow(t, old, "arrived")
		relay := (*engine.Client)(old.Client).StartRelay(undeletable{(*txn.Manager)(old.Tx).Tables().Outbox()})
		old.AwaitDepth(rig.Out, "", broker.Depth{Ready: 1})
		relay.Stop()
		leaveRow(t, old, "waiting")
		renamed := old.Impatient(shortTimeout).AttachAs("renamed", old.DB)
		old.Close()

		found := awaitAlertOfKind(t, renamed, "stranded-outbox")
		require.Equal(t, "outbox sql:app", found.Subject)
		require.Contains(t, found.Cause, "2 in all")
		require.NotEmpty(t, renamed.Log.Lines("stranded-outbox"))
		_, statement, ok := strings.Cut(found.Remedy, "run: ")
		require.True(t, ok, found.Remedy)
		mustExec(t, renamed, statement)

		renamed.AwaitRelayed()
		require.Equal(t, []string{"arrived", "waiting"}, renamed.Arrived(2))
		testenv.Eventually(t, "the alert's end", func() bool { return len(alertsOfKind(renamed, "stranded-outbox")) == 0 })
	})
}

func TestSuccessorKnowsWhatTheFormerAppHasCommitted(t *testing.T) {
	testenv.Slow(t, testenv.Waits)
	onDatabases(t, func(t *testing.T, s *rig.Site) {
		s.Send(rig.In, "order")
		s.CommitUnacknowledged(1)
		require.NoError(t, s.Tx.Close(t.Context()))
		mustExec(t, s, "UPDATE eilbote_apps SET successor = 'renamed'")

		renamed := s.Peer().AttachAs("renamed", s.DB)
		s.EndLeases()
		drain(t, renamed, renamed.Forward)
		requireEffects(t, renamed, "order")
		require.Zero(t, prune(t, renamed))

		s.Peer().Attach(s.DB)
		require.Zero(t, s.Count("eilbote_apps WHERE successor <> ''"), "an app that starts again takes its rows back")
	}, shortLease)
}

func TestWaitingRowsOfALiveAppAreNotStranded(t *testing.T) {
	testenv.Slow(t, testenv.Waits)
	onDatabases(t, func(t *testing.T, first *rig.Site) {
		first.Close()
		s := first.Impatient(shortTimeout).Attach(first.DB)
		// One app has lost its Redis, and is in another namespace.
		proxy, url := testenv.Proxy(t, s.Config.URL)
		cutOff := rig.Open(t, s.Config.URL).Impatient(shortTimeout, rig.Via(url)).AttachAs("cut-off", s.DB)
		commit(t, cutOff, "first")
		cutOff.AwaitRelayed()
		proxy.Refuse()
		defer proxy.Restore()
		commit(t, cutOff, "second")
		// One shows itself in Redis alone, as the first release does. One has ended.
		(*engine.Client)(s.Peer().Client).SetApp("released")
		const insert = "INSERT INTO eilbote_outbox (app, target, created_at, message) VALUES ($1, 'queue:out', 1, $2)"
		mustExec(t, s, insert, "released", []byte("x"))
		mustExec(t, s, insert, "withdrawn", []byte("x"))

		awaitAlertOfKind(t, s, "stranded-outbox")
		require.Len(t, s.Log.Lines("stranded-outbox"), 1)
		require.Equal(t, "outbox sql:withdrawn", alertsOfKind(s, "stranded-outbox")[0].Subject)
	})
}
