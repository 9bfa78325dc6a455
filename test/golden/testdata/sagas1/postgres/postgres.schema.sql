CREATE TABLE eilbote_schema (version integer NOT NULL, oldest_reader integer NOT NULL, database_id text PRIMARY KEY);
CREATE TABLE eilbote_outbox (
	id         bigint GENERATED ALWAYS AS IDENTITY (START WITH 100),
	app        text COLLATE "C" NOT NULL,
	target     text COLLATE "C" NOT NULL,
	created_at bigint NOT NULL,
	message    bytea NOT NULL,
	PRIMARY KEY (app, target, id)
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000);
CREATE TABLE eilbote_inbox (
	app         text COLLATE "C" NOT NULL,
	mailbox     text COLLATE "C" NOT NULL,
	message_key text COLLATE "C" NOT NULL,
	handled_at  bigint NOT NULL,
	PRIMARY KEY (app, mailbox, message_key));
CREATE TABLE eilbote_apps (
	app       text COLLATE "C" PRIMARY KEY,
	namespace text NOT NULL,
	since     bigint NOT NULL DEFAULT 0,
	beats     bigint NOT NULL DEFAULT 0,
	successor text NOT NULL DEFAULT '');
CREATE TABLE eilbote_contact (
	app     text COLLATE "C" NOT NULL,
	mailbox text COLLATE "C" NOT NULL,
	marks   text NOT NULL,
	PRIMARY KEY (app, mailbox));
CREATE TABLE eilbote_saga_schema (version integer NOT NULL, oldest_reader integer PRIMARY KEY);
CREATE TABLE eilbote_sagas (
	app        text COLLATE "C" NOT NULL,
	saga       text COLLATE "C" NOT NULL,
	saga_key   text COLLATE "C" NOT NULL,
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
	app        text COLLATE "C" NOT NULL,
	saga       text COLLATE "C" NOT NULL,
	message_id text COLLATE "C" NOT NULL,
	kind       text COLLATE "C" NOT NULL,
	saga_key   text COLLATE "C" NOT NULL,
	event      bigint NOT NULL,
	step       text NOT NULL,
	status     text NOT NULL,
	since      bigint NOT NULL,
	stuck_at   bigint,
	error      text NOT NULL,
	message    bytea,
	PRIMARY KEY (message_id, kind, app, saga));
CREATE INDEX eilbote_saga_messages_instance ON eilbote_saga_messages (app, saga, saga_key, kind, event);
CREATE INDEX eilbote_saga_messages_stuck ON eilbote_saga_messages (app, saga, stuck_at) WHERE stuck_at IS NOT NULL;
CREATE TABLE eilbote_saga_history (
	app         text COLLATE "C" NOT NULL,
	saga        text COLLATE "C" NOT NULL,
	saga_key    text COLLATE "C" NOT NULL,
	event       bigint NOT NULL,
	happened_at bigint NOT NULL,
	step        text NOT NULL,
	result      text NOT NULL,
	message_id  text NOT NULL,
	PRIMARY KEY (app, saga, saga_key, event));
