CREATE TABLE eilbote_schema (version integer NOT NULL, oldest_reader integer NOT NULL, database_id text PRIMARY KEY);
CREATE TABLE eilbote_outbox (
	id         INTEGER PRIMARY KEY AUTOINCREMENT,
	app        TEXT NOT NULL,
	target     TEXT NOT NULL,
	created_at INTEGER NOT NULL,
	message    BLOB NOT NULL);
CREATE INDEX eilbote_outbox_order ON eilbote_outbox (app, target, id);
CREATE TABLE eilbote_inbox (
	app         TEXT NOT NULL,
	mailbox     TEXT NOT NULL,
	message_key TEXT NOT NULL,
	handled_at  INTEGER NOT NULL,
	PRIMARY KEY (app, mailbox, message_key)) WITHOUT ROWID;
CREATE TABLE eilbote_apps (
	app       TEXT PRIMARY KEY,
	namespace TEXT NOT NULL,
	since     INTEGER NOT NULL DEFAULT 0,
	beats     INTEGER NOT NULL DEFAULT 0,
	successor TEXT NOT NULL DEFAULT '') WITHOUT ROWID;
CREATE TABLE eilbote_contact (
	app     TEXT NOT NULL,
	mailbox TEXT NOT NULL,
	marks   TEXT NOT NULL,
	PRIMARY KEY (app, mailbox)) WITHOUT ROWID;
CREATE TABLE eilbote_saga_schema (version integer NOT NULL, oldest_reader integer PRIMARY KEY);
CREATE TABLE eilbote_sagas (
	app        text NOT NULL,
	saga       text NOT NULL,
	saga_key   text NOT NULL,
	state      text,
	version    integer NOT NULL DEFAULT 0,
	outcome    text NOT NULL DEFAULT '',
	progress   text NOT NULL DEFAULT '{}',
	events     bigint NOT NULL DEFAULT 0,
	started_at bigint NOT NULL DEFAULT 0,
	changed_at bigint NOT NULL,
	idle_since bigint,
	due_at     bigint,
	PRIMARY KEY (app, saga, saga_key));
CREATE INDEX eilbote_sagas_idle ON eilbote_sagas (app, saga, idle_since) WHERE idle_since IS NOT NULL;
CREATE INDEX eilbote_sagas_due ON eilbote_sagas (app, saga, due_at) WHERE due_at IS NOT NULL;
CREATE TABLE eilbote_saga_messages (
	app        text NOT NULL,
	saga       text NOT NULL,
	message_id text NOT NULL,
	kind       text NOT NULL,
	saga_key   text NOT NULL,
	event      bigint NOT NULL,
	step       text NOT NULL,
	status     text NOT NULL,
	since      bigint NOT NULL,
	stuck_at   bigint,
	error      text NOT NULL,
	message    blob,
	PRIMARY KEY (message_id, kind, app, saga));
CREATE INDEX eilbote_saga_messages_instance ON eilbote_saga_messages (app, saga, saga_key, kind, event);
CREATE INDEX eilbote_saga_messages_stuck ON eilbote_saga_messages (app, saga, stuck_at) WHERE stuck_at IS NOT NULL;
CREATE TABLE eilbote_saga_history (
	app         text NOT NULL,
	saga        text NOT NULL,
	saga_key    text NOT NULL,
	event       bigint NOT NULL,
	happened_at bigint NOT NULL,
	step        text NOT NULL,
	result      text NOT NULL,
	message_id  text NOT NULL,
	PRIMARY KEY (app, saga, saga_key, event));
