package postgres

import "github.com/eilbote/eilbote/internal/txn/tables"

var schema = tables.Schema{
	Migrations: [][]string{{
		`CREATE TABLE eilbote_outbox (
			id         bigint GENERATED ALWAYS AS IDENTITY,
			app        text COLLATE "C" NOT NULL,
			target     text COLLATE "C" NOT NULL,
			created_at bigint NOT NULL,
			message    bytea NOT NULL,
			PRIMARY KEY (app, target, id)
		) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000)`,
		`CREATE TABLE eilbote_inbox (
			app         text COLLATE "C" NOT NULL,
			mailbox     text COLLATE "C" NOT NULL,
			message_key text COLLATE "C" NOT NULL,
			handled_at  bigint NOT NULL,
			PRIMARY KEY (app, mailbox, message_key))`,
	}, {
		`CREATE TABLE eilbote_apps (
			app       text COLLATE "C" PRIMARY KEY,
			namespace text NOT NULL,
			since     bigint NOT NULL DEFAULT 0,
			beats     bigint NOT NULL DEFAULT 0,
			successor text NOT NULL DEFAULT '')`,
		`CREATE TABLE eilbote_contact (
			app     text COLLATE "C" NOT NULL,
			mailbox text COLLATE "C" NOT NULL,
			marks   text NOT NULL,
			PRIMARY KEY (app, mailbox))`,
		shareNewTables,
	}},
	TryMigrationLock: "SELECT pg_try_advisory_xact_lock(28544874419614821)",
	MigrationPrelude: []string{
		// A process that freezes here must not keep the lock.
		"SET LOCAL idle_in_transaction_session_timeout = '10s'",
		// New tables go beside those that exist.
		`SELECT set_config('search_path', quote_ident(nspname) || ', ' || current_setting('search_path'), true)
		FROM (` + visibleTables + `) AS visible WHERE relname = 'eilbote_schema'`,
	},
	Locate: "SELECT relname, format('%I.%I', nspname, relname) FROM (" + visibleTables + ") AS visible",
	StrictIsolation: `SELECT level FROM current_setting('default_transaction_isolation') AS level
		WHERE level IN ('repeatable read', 'serializable')`,
	MissingGrants: missingGrants,
	Risks: `SELECT name || ' is off', 'set ' || name || ' = on'
		FROM unnest(ARRAY['synchronous_commit', 'fsync']) AS name WHERE current_setting(name) = 'off'
		UNION ALL
		SELECT relname || ' is unlogged', format('run ALTER TABLE %I.%I SET LOGGED', nspname, relname)
		FROM (` + visibleTables + `) AS visible WHERE relpersistence = 'u'`,
	ServerRun:              serverRun,
	LastOutboxID:           lastOutboxID,
	OutboxWriters:          outboxWriters,
	IsDenied:               isDenied,
	Texts:                  "SELECT unnest(string_to_array(%s, ','))",
	Among:                  "= ANY ((SELECT string_to_array(%s, ',')::bigint[])::bigint[])", // without the SELECT, each row parses the list
	IsStatementTimeout:     func(err error) bool { return sqlState(err) == "57014" },
	ExtendStatementTimeout: "SET LOCAL statement_timeout = '30s'",
}

const serverRun = "CASE WHEN pg_is_in_recovery() THEN '' ELSE date_part('epoch', pg_postmaster_start_time())::text END"

const lastOutboxID = `(SELECT CASE WHEN has_sequence_privilege(ids, 'SELECT, USAGE') AND NOT pg_is_in_recovery() THEN pg_sequence_last_value(ids) END
	FROM CAST(pg_get_serial_sequence(%s, 'id') AS regclass) AS ids)`

// outboxWriters cannot tell for a prepared transaction, which has changed its name, nor for a
// sequence with a cache, from which a session may draw an old ID at any time.
const outboxWriters = `SELECT CASE WHEN pid IS NULL THEN '' ELSE virtualtransaction END FROM pg_locks
	WHERE relation = %[1]s::regclass AND mode = 'RowExclusiveLock'
		AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
	UNION ALL
	SELECT '' WHERE $1 <> ` + serverRun + `
		OR NOT EXISTS (SELECT FROM pg_sequence WHERE seqrelid = pg_get_serial_sequence(%[1]s, 'id')::regclass AND seqcache = 1)`

// visibleTables selects those of our tables that the search path leads to. It reads
// the catalog itself, because a session's cache may lag behind another's migration.
const visibleTables = `SELECT DISTINCT ON (relname) c.oid, relname, nspname, relpersistence
	FROM pg_class AS c JOIN pg_namespace AS n ON n.oid = relnamespace
	WHERE relname IN ('eilbote_schema', 'eilbote_outbox', 'eilbote_inbox', 'eilbote_apps', 'eilbote_contact')
		AND nspname = ANY (current_schemas(false))
	ORDER BY relname, array_position(current_schemas(false), nspname)`

// missingGrants also finds tables that are hidden, in a schema of the search path
// that the user may not use.
const missingGrants = `WITH visible AS (` + visibleTables + `), needed (relname, privileges) AS (VALUES
		('eilbote_schema', ARRAY['SELECT']),
		('eilbote_outbox', ARRAY['SELECT', 'INSERT', 'DELETE']),
		('eilbote_inbox', ARRAY['SELECT', 'INSERT', 'DELETE']),
		('eilbote_apps', ARRAY['SELECT', 'INSERT', 'UPDATE']),
		('eilbote_contact', ARRAY['SELECT', 'INSERT', 'UPDATE', 'DELETE']))
	SELECT string_agg(privilege, ', '), format('%I.%I', nspname, visible.relname), quote_ident(current_user)
	FROM visible JOIN needed ON needed.relname = visible.relname::text, unnest(privileges) AS privilege
	WHERE NOT has_table_privilege(oid, privilege)
	GROUP BY 2
	UNION ALL
	SELECT 'USAGE', format('SCHEMA %I', nspname), quote_ident(current_user)
	FROM pg_class JOIN pg_namespace AS n ON n.oid = relnamespace
	WHERE relname = 'eilbote_schema' AND NOT EXISTS (SELECT FROM visible) AND nspname IN (
		SELECT replace(btrim(entry, ' "'), '$user', current_user)
		FROM unnest(string_to_array(current_setting('search_path'), ',')) AS entry)`

// shareNewTables lets every role that writes the outbox or the inbox use the tables
// of version 2, so that an upgrade by one user leaves no other without them.
const shareNewTables = `DO $$
	DECLARE writer text;
	BEGIN
		FOR writer IN
			SELECT DISTINCT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
			FROM pg_class, aclexplode(coalesce(relacl, acldefault('r', relowner)))
			WHERE oid IN (to_regclass('eilbote_outbox'), to_regclass('eilbote_inbox')) AND privilege_type = 'INSERT'
		LOOP
			EXECUTE 'GRANT SELECT, INSERT, UPDATE ON eilbote_apps TO ' || writer;
			EXECUTE 'GRANT SELECT, INSERT, UPDATE, DELETE ON eilbote_contact TO ' || writer;
		END LOOP;
	END $$`

// isDenied knows a missing privilege, and a search path with no schema that the user may use.
func isDenied(err error) bool {
	state := sqlState(err)
	return state == "42501" || state == "3F000"
}
