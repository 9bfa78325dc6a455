package sagastore

import (
	"context"
	"database/sql"
	"slices"
	"strings"
)

// A Kind says why an instance keeps a row about a message.
type Kind string

// The kinds.
const (
	Ask    Kind = "ask"    // it has sent the message as a command
	Parked Kind = "parked" // the message has come too early
	Dead   Kind = "dead"   // the message's step has died

	// Overdue is no row's kind. Stuck gives it to a timer that has not come.
	Overdue Kind = "overdue"
)

// A Status is how far an Ask or a parked message has come.
type Status string

// The statuses. A new row has none.
const (
	Waiting   Status = ""
	Answered  Status = "answered"
	Failed    Status = "failed"    // a reply may still come
	Abandoned Status = "abandoned" // by an operator; likewise
	Released  Status = "released"  // a parked message is on its way to its step
)

// A Message is a row of eilbote_saga_messages.
type Message struct {
	ID      string
	Kind    Kind
	Key     string
	Event   int64 // of the instance's history, at which the row was made
	Step    string
	Status  Status
	Since   int64
	StuckAt int64 // from when it makes its instance stuck, or 0; an instance with such a row is not pruned
	Error   string
	Data    []byte // the stored form of a parked message, or of an Ask without its body
}

const (
	messageColumns = "message_id, kind, saga_key, event, step, status, since, stuck_at, error, message"
	messageWidth   = 10
	rowsPerInsert  = 100
)

// fields are where a scan puts messageColumns.
func (m *Message) fields() []any {
	return []any{&m.ID, &m.Kind, &m.Key, &m.Event, &m.Step, &m.Status, &m.Since, (*zeroIfNull)(&m.StuckAt), &m.Error, &m.Data}
}

func scanMessage(rows *sql.Rows) (*Message, error) {
	m := new(Message)
	return m, rows.Scan(m.fields()...)
}

// Add inserts rows, and returns how many of them were not there before.
func (s *Store) Add(ctx context.Context, messages ...Message) (added int, err error) {
	for chunk := range slices.Chunk(messages, rowsPerInsert) {
		var args []any
		rows := make([]string, len(chunk))
		for i, m := range chunk {
			rows[i] = "($1, $2, " + placeholders(3+len(args), messageWidth) + ")"
			args = append(args, m.ID, string(m.Kind), m.Key, m.Event, asText(m.Step), string(m.Status), m.Since, orNull(m.StuckAt), asText(m.Error), m.Data)
		}
		n, err := s.exec(ctx, "INSERT INTO "+s.messages+" (app, saga, "+messageColumns+") VALUES "+strings.Join(rows, ", ")+" ON CONFLICT DO NOTHING", args...)
		if err != nil {
			return added, err
		}
		added += int(n)
	}
	return added, nil
}

// oneMessage is the condition for the row whose ID is $3 and whose kind is $4. Comparing the app
// and the saga as a text keeps the planner from the index of an instance's rows: it knows too little
// of a young table to see that this would read all the saga's rows.
const oneMessage = " WHERE message_id = $3 AND kind = $4 AND app || '' = $1 AND saga || '' = $2"

// Message returns a row, or nil if there is none.
func (s *Store) Message(ctx context.Context, kind Kind, id string) (*Message, error) {
	return first(query(ctx, s, scanMessage, "SELECT "+messageColumns+" FROM "+s.messages+oneMessage, asText(id), string(kind)))
}

// LockOwner is Lock for the instance that has a message's row, and also returns that row. Both are nil if there
// is none. PostgreSQL locks the two in the order of the FROM clause, and reads each anew if it had to wait.
func (s *Store) LockOwner(ctx context.Context, kind Kind, id string) (*Instance, *Message, error) {
	m := new(Message)
	scan := func(rows *sql.Rows) (*Instance, error) { return scanInstance(rows, m.fields()...) }
	from := " FROM " + s.messages + oneMessage
	i, err := first(query(ctx, s, scan, "SELECT * FROM "+
		"(SELECT "+instanceColumns+" FROM "+s.instances+ours+" AND saga_key = (SELECT saga_key"+from+")) AS i, "+
		"(SELECT "+messageColumns+from+") AS m"+s.forUpdate, asText(id), string(kind)))
	if i == nil {
		return nil, nil, err
	}
	return i, m, err
}

// Update writes a row's Status, StuckAt and Error. The transaction may not see the change.
func (s *Store) Update(ctx context.Context, m *Message) error {
	return s.execByCommit(ctx, "UPDATE "+s.messages+" SET status = $5, stuck_at = $6, error = $7"+oneMessage,
		m.ID, string(m.Kind), string(m.Status), orNull(m.StuckAt), asText(m.Error))
}

// Delete reports whether there was such a row.
func (s *Store) Delete(ctx context.Context, kind Kind, id string) (bool, error) {
	n, err := s.exec(ctx, "DELETE FROM "+s.messages+oneMessage, asText(id), string(kind))
	return n > 0, err
}

// FirstParked returns the message that has been parked the longest for an instance, or nil.
func (s *Store) FirstParked(ctx context.Context, key string) (*Message, error) {
	return first(query(ctx, s, scanMessage,
		"SELECT "+messageColumns+" FROM "+s.messages+ours+" AND saga_key = $3 AND kind = $4 ORDER BY event LIMIT 1", key, string(Parked)))
}

// Unfinished returns the first rows of one kind that an instance still waits for, without their Data.
func (s *Store) Unfinished(ctx context.Context, key string, kind Kind, most int) ([]*Message, error) {
	columns := strings.TrimSuffix(messageColumns, "message") + "NULL"
	return query(ctx, s, scanMessage, "SELECT "+columns+" FROM "+s.messages+ours+
		" AND saga_key = $3 AND kind = $4 AND (stuck_at IS NOT NULL OR kind = 'parked') ORDER BY event, message_id LIMIT $5", key, string(kind), most)
}

// Abandon has an instance stop waiting for its Asks and for the replay of its dead messages.
func (s *Store) Abandon(ctx context.Context, key string) error {
	_, err := s.exec(ctx, "UPDATE "+s.messages+" SET stuck_at = NULL, status = CASE status WHEN '' THEN $4 ELSE status END"+ours+
		" AND saga_key = $3 AND kind = 'ask' AND stuck_at IS NOT NULL", key, string(Abandoned))
	if err == nil {
		_, err = s.exec(ctx, "DELETE FROM "+s.messages+ours+" AND saga_key = $3 AND kind = 'dead'", key)
	}
	return err
}
