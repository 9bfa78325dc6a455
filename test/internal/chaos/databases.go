package chaos

import (
	"context"
	"database/sql"
	"errors"
	"path/filepath"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib" // the driver "pgx"
	_ "modernc.org/sqlite"             // the driver "sqlite"

	"github.com/eilbote/eilbote/internal/servers"
	"github.com/eilbote/eilbote/test/internal/chaos/check"
	"github.com/eilbote/eilbote/test/internal/chaos/protocol"
)

// databases are those of the services, as the run sees them: through plain drivers.
type databases struct {
	postgres  *servers.PostgresPair
	locations map[protocol.Service]string
	of        map[protocol.Service]*sql.DB
}

func (r *run) openDatabases(ctx context.Context) error {
	postgres, err := servers.StartPostgresPair(ctx, servers.PostgresConfig{})
	if err != nil {
		return err
	}
	r.atEnd(postgres.Stop)
	url, err := postgres.NewDatabase(ctx)
	if err != nil {
		return err
	}
	path := filepath.Join(r.Dir, "archive.db")
	r.databases = databases{
		postgres:  postgres,
		locations: map[protocol.Service]string{protocol.Ledger: url, protocol.Archive: path},
		of:        map[protocol.Service]*sql.DB{},
	}
	create := func(service protocol.Service, driver, source, serial string) error {
		db, err := sql.Open(driver, source)
		if err != nil {
			return err
		}
		r.atEnd(func() { _ = db.Close() })
		r.databases.of[service] = db
		_, err = db.ExecContext(ctx, "CREATE TABLE effects (position "+serial+" PRIMARY KEY, stage text NOT NULL, number integer NOT NULL);"+
			"CREATE TABLE times (position "+serial+" PRIMARY KEY, series text NOT NULL, millis bigint NOT NULL);"+
			"CREATE TABLE steps (position "+serial+" PRIMARY KEY, number integer NOT NULL, name text NOT NULL, earlier integer NOT NULL)")
		return err
	}
	return errors.Join(
		create(protocol.Ledger, "pgx", url+"&target_session_attrs=read-write", "bigserial"),
		create(protocol.Archive, "sqlite", path+"?_pragma=busy_timeout(10000)&_pragma=journal_mode(WAL)", "integer"),
	)
}

// finished returns how many messages have reached the end of the pipeline.
func (d databases) finished(ctx context.Context) (n int64, err error) {
	err = d.of[protocol.Archive].QueryRowContext(ctx, "SELECT coalesce(max(position), 0) FROM effects").Scan(&n)
	return n, err
}

// hasEffect looks among the newest effects only, for the table has no index.
func (d databases) hasEffect(ctx context.Context, at protocol.Service, number int) bool {
	const query = "SELECT number FROM effects WHERE number = $1 AND position > (SELECT max(position) - 50000 FROM effects) LIMIT 1"
	return d.of[at].QueryRowContext(ctx, query, number).Scan(&number) == nil
}

// effects returns the numbers at each stage, in the order in which they were written.
func (d databases) effects(ctx context.Context) (map[string][]int, error) {
	effects := map[string][]int{}
	for _, db := range d.of {
		err := eachRow(ctx, db, "SELECT stage, number FROM effects ORDER BY position", func(rows *sql.Rows) error {
			var stage string
			var number int
			err := rows.Scan(&stage, &number)
			effects[stage] = append(effects[stage], number)
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return effects, nil
}

// times returns each series of Ledger's times, in the order in which they were written.
func (d databases) times(ctx context.Context) (map[string][]time.Time, error) {
	times := map[string][]time.Time{}
	return times, eachRow(ctx, d.of[protocol.Ledger], "SELECT series, millis FROM times ORDER BY position", func(rows *sql.Rows) error {
		var series string
		var millis int64
		err := rows.Scan(&series, &millis)
		times[series] = append(times[series], time.UnixMilli(millis))
		return err
	})
}

// sagas returns the steps of each order's saga, in the order in which they were written.
func (d databases) sagas(ctx context.Context) (map[int][]check.SagaStep, error) {
	sagas := map[int][]check.SagaStep{}
	return sagas, eachRow(ctx, d.of[protocol.Ledger], "SELECT number, name, earlier FROM steps ORDER BY position", func(rows *sql.Rows) error {
		var number int
		var step check.SagaStep
		err := rows.Scan(&number, &step.Name, &step.Earlier)
		sagas[number] = append(sagas[number], step)
		return err
	})
}

func (d databases) hasTickAfter(ctx context.Context, instant time.Time) bool {
	const query = "SELECT millis FROM times WHERE series = $1 AND millis > $2 LIMIT 1"
	return d.of[protocol.Ledger].QueryRowContext(ctx, query, protocol.TickSeries, instant.UnixMilli()).Scan(new(int64)) == nil
}

func eachRow(ctx context.Context, db *sql.DB, query string, scan func(*sql.Rows) error) error {
	rows, err := db.QueryContext(ctx, query)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := scan(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}
