package postgres_test

import (
	"context"
	"database/sql"
	"errors"
	"flag"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/internal/testenv"
	"github.com/eilbote/eilbote/internal/testenv/rig"
	"github.com/eilbote/eilbote/message"
	"github.com/eilbote/eilbote/test/internal/sqltest"
)

var deadRows = flag.Int("dead-rows", 40_000, "how many outbox rows pass while an old snapshot is open")

// A meter reads what the statements of one database have cost since its last reset.
type meter struct {
	t   *testing.T
	url string
	db  *sql.DB
}

const ofThisDatabase = "(SELECT oid FROM pg_database WHERE datname = current_database())"

func (m meter) exec(query string, args ...any) {
	m.t.Helper()
	_, err := m.db.ExecContext(m.t.Context(), query, args...)
	require.NoError(m.t, err)
}

func (m meter) reset() { m.exec("SELECT pg_stat_statements_reset(0, " + ofThisDatabase + ", 0)") }

// cost counts the statements that match a pattern, and the blocks that they have read.
func (m meter) cost(pattern string) (calls, blocks int) {
	m.t.Helper()
	require.NoError(m.t, m.db.QueryRowContext(m.t.Context(), `SELECT coalesce(sum(calls), 0), coalesce(sum(shared_blks_hit + shared_blks_read), 0)
		FROM pg_stat_statements WHERE dbid = `+ofThisDatabase+` AND query LIKE $1 AND query NOT LIKE '%pg_stat_statements%'`, pattern).Scan(&calls, &blocks))
	return calls, blocks
}

// The statements of the relay, and the search for the rows of other apps.
const (
	reads    = "%bytes_before%"
	listings = "%GROUP BY target%"
	searches = "%RECURSIVE%eilbote_outbox%"
)

// awaitListings waits until the outbox has been listed n more times.
func (m meter) awaitListings(n int) {
	m.t.Helper()
	before, _ := m.cost(listings)
	testenv.Eventually(m.t, "listings of the outbox", func() bool {
		calls, _ := m.cost(listings)
		return calls >= before+n
	})
}

// openSnapshot does what pg_dump does, until the test ends.
func (m meter) openSnapshot() {
	old, err := m.db.BeginTx(m.t.Context(), &sql.TxOptions{Isolation: sql.LevelRepeatableRead, ReadOnly: true})
	require.NoError(m.t, err)
	_, err = old.ExecContext(m.t.Context(), "SELECT FROM eilbote_outbox")
	require.NoError(m.t, err)
}

// pass leaves what another process leaves when it has relayed some rows for a target.
func (m meter) pass(target string, rows int) {
	m.exec(fmt.Sprintf(`INSERT INTO eilbote_outbox (app, target, created_at, message)
		SELECT '%s', '%s', 0, repeat('x', 300)::bytea FROM generate_series(1, %d);
		DELETE FROM eilbote_outbox WHERE created_at = 0`, rig.App, target, rows))
}

func commitSends(t *testing.T, s *rig.Site, to message.Destination, bodies ...string) {
	t.Helper()
	require.NoError(t, s.Tx.Run(s.Context(), func(ctx context.Context) (err error) {
		for _, body := range bodies {
			_, sendErr := s.Client.Send(ctx, to, body)
			err = errors.Join(err, sendErr)
		}
		return err
	}))
}

func TestWhatTheRelayCostsTheDatabase(t *testing.T) {
	testenv.Slow(t, testenv.Waits)
	t.Parallel()
	server := testenv.OwnPostgres(t, "-c", "shared_preload_libraries=pg_stat_statements", "-c", "autovacuum=off")
	for name, run := range map[string]func(*testing.T, meter){
		"under an old snapshot":          readsPassOverNoDeadRows,
		"with a long backlog":            backlogIsReadOnce,
		"with a row that commits late":   lateRowIsNeitherSkippedNorOvertaken,
		"with a sequence that goes back": rowsArriveAfterTheSequenceGoesBack,
		"while Redis is down":            noRowIsReadWhileRedisIsDown,
		"while its targets are full":     fullTargetsTakeTurns,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url, err := server.NewDatabase(t.Context())
			require.NoError(t, err)
			m := meter{t: t, url: url, db: sqltest.Open(t, url).DB()}
			m.exec("CREATE EXTENSION pg_stat_statements")
			run(t, m)
		})
	}
}

func readsPassOverNoDeadRows(t *testing.T, m meter) {
	full := message.Queue("full")
	s := rig.Open(t, testenv.Redis(t), rig.Configure(full, broker.DestinationConfig{MaxMessages: 1})).Attach(sqltest.Open(t, m.url))
	m.openSnapshot()
	commitSends(t, s, full, "fits", "stays below all the dead rows")
	commitSends(t, s, rig.Out, "first")
	s.AwaitDepth(rig.Out, "", broker.Depth{Ready: 1})
	m.pass("queue:out", *deadRows)
	m.awaitListings(4)

	m.reset()
	bodies := rig.Numbers(0, 20)
	for i, body := range bodies {
		commitSends(t, s, rig.Out, body)
		s.AwaitDepth(rig.Out, "", broker.Depth{Ready: int64(i + 2)})
	}
	require.Equal(t, bodies, s.BrowseTexts(rig.Out, "")[1:])
	for _, statement := range []string{reads, listings, searches} {
		var calls, blocks int
		testenv.Eventually(t, statement, func() bool {
			calls, blocks = m.cost(statement)
			return calls > 0
		})
		t.Logf("%s: %d blocks in %d calls", statement, blocks, calls)
		require.Less(t, blocks/calls, 80, statement) // the dead rows fill 1,800 blocks, and 250 of the index
	}
}

func backlogIsReadOnce(t *testing.T, m meter) {
	const rows = 8000
	s := newSite(t, sqltest.Open(t, m.url))
	m.openSnapshot()
	m.awaitListings(1)
	commitSends(t, s, rig.Out, rig.Numbers(0, rows)...)
	s.AwaitDepth(rig.Out, "", broker.Depth{Ready: rows})
	calls, blocks := m.cost(reads)
	var size int
	require.NoError(t, m.db.QueryRowContext(t.Context(), "SELECT pg_total_relation_size('eilbote_outbox') / 8192").Scan(&size))
	t.Logf("%d blocks in %d reads, of a table of %d", blocks, calls, size)
	require.Less(t, blocks, 4*size) // 16 reads from the first row would take twice that
}

func lateRowIsNeitherSkippedNorOvertaken(t *testing.T, m meter) {
	s := newSite(t, sqltest.Open(t, m.url))
	// The row waits between drawing its ID and being written, when its transaction has no ID yet.
	m.exec(`CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql AS
		$$ BEGIN PERFORM pg_advisory_xact_lock_shared(1) WHERE current_setting('test.late', true) = 'on'; RETURN NEW; END $$;
		CREATE TRIGGER hold BEFORE INSERT ON eilbote_outbox FOR EACH ROW EXECUTE FUNCTION hold()`)
	begin := func(statement string) *sql.Tx {
		own, err := m.db.BeginTx(t.Context(), nil)
		require.NoError(t, err)
		_, err = own.ExecContext(t.Context(), statement)
		require.NoError(t, err)
		return own
	}
	gate, late := begin("SELECT pg_advisory_xact_lock(1)"), begin("SET LOCAL test.late = 'on'")
	sent := make(chan error, 1)
	go func() {
		_, err := s.Client.Send(s.Tx.Join(t.Context(), late), rig.Out, "late")
		sent <- err
	}()
	testenv.EventuallyEqual(t, 1, func() int { return s.Count("pg_locks WHERE NOT granted AND database = " + ofThisDatabase) })
	early := rig.Numbers(0, 2*500)
	commitSends(t, s, rig.Out, early...)
	s.AwaitRelayed()
	m.awaitListings(4)

	require.NoError(t, errors.Join(gate.Rollback(), rig.Await(t, "the late send", sent), late.Commit()))
	commitSends(t, s, rig.Out, "next")
	require.Equal(t, []string{"late", "next"}, s.Arrived(len(early) + 2)[len(early):])
}

func rowsArriveAfterTheSequenceGoesBack(t *testing.T, m meter) {
	s := newSite(t, sqltest.Open(t, m.url))
	m.pass("queue:out", 1000)
	m.awaitListings(3)
	m.exec("TRUNCATE eilbote_outbox RESTART IDENTITY")
	commitSends(t, s, rig.Out, "a", "b")
	require.Equal(t, []string{"a", "b"}, s.Arrived(2))
}

const targets = 200

// sendToEach commits a message for each target.
func sendToEach(t *testing.T, s *rig.Site) {
	t.Helper()
	require.NoError(t, s.Tx.Run(s.Context(), func(ctx context.Context) (err error) {
		for i := 0; i < targets && err == nil; i++ {
			_, err = s.Client.Send(ctx, message.Queue(fmt.Sprint("q", i)), "body")
		}
		return err
	}))
}

// statementsPerSecond measures for the time of two listings.
func (m meter) statementsPerSecond() float64 {
	started := time.Now()
	m.reset()
	m.awaitListings(2)
	calls, _ := m.cost("%")
	rate := float64(calls) / time.Since(started).Seconds()
	m.t.Logf("%.1f statements a second", rate)
	return rate
}

func noRowIsReadWhileRedisIsDown(t *testing.T, m meter) {
	proxy, url := testenv.Proxy(t, testenv.Redis(t))
	s := rig.Open(t, url).Attach(sqltest.Open(t, m.url))
	proxy.Refuse()
	testenv.Eventually(t, "the outage to be noticed", func() bool { return len(s.Log.Lines("the broker is out of reach")) > 0 })
	sendToEach(t, s)
	require.Less(t, m.statementsPerSecond(), 20.0)
	calls, _ := m.cost(reads)
	require.Zero(t, calls)

	proxy.Restore()
	s.AwaitRelayed()
	require.Equal(t, []string{"body"}, s.BrowseTexts(message.Queue("q0"), ""))
}

func fullTargetsTakeTurns(t *testing.T, m meter) {
	s := rig.Open(t, testenv.Redis(t), func(c *broker.Config) {
		c.Destinations = map[string]broker.DestinationConfig{}
		for i := range targets {
			c.Destinations[fmt.Sprint("q", i)] = broker.DestinationConfig{MaxMessages: 1}
		}
	}).Attach(sqltest.Open(t, m.url))
	sendToEach(t, s)
	s.AwaitRelayed()
	m.awaitListings(1) // by when the workers have ended
	sendToEach(t, s)
	testenv.Eventually(t, "each target's refusal", func() bool { return len(s.Log.Lines("messages wait in the outbox")) >= targets })
	require.Less(t, m.statementsPerSecond(), 70.0)

	commitSends(t, s, rig.Out, "passes")
	s.AwaitDepth(rig.Out, "", broker.Depth{Ready: 1})
}
