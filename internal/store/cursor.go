package store

import (
	"context"
	"slices"
)

// A Cursor names the record of how far a foreign stream has been read into a shard. Its
// value is text that only package source understands.
type Cursor struct {
	Shard Shard
	Name  string
}

// Key is the hash that holds the cursor, for advice to an operator.
func (c Cursor) Key() string { return string(c.Shard) + ":sources" }

// ReadCursor returns a cursor's value, which is empty if it has none.
func (s *Store) ReadCursor(ctx context.Context, c Cursor) (string, error) {
	r, err := s.runNoWait(ctx, cursorScript, c.Shard, cursorArgs{Name: c.Name})
	if err != nil {
		return "", err
	}
	return r.text(), r.end()
}

// MoveCursor changes a cursor without storing a message. It fails with ErrStale unless the
// cursor has the value from, and so does a repeat.
func (s *Store) MoveCursor(ctx context.Context, c Cursor, from, to string) error {
	r, err := s.runAndWait(ctx, cursorScript, c.Shard, cursorArgs{Name: c.Name, From: from, To: to})
	if err != nil {
		return err
	}
	r.text()
	return r.end()
}

// An Advance moves a cursor along with the units of a call, which must form one chain.
type Advance struct {
	Cursor
	From  string   // with any other value, nothing is applied
	After []string // the value after each unit
}

// wrap turns the EVALSHA of a commit into that of ingest.lua.
func (a *Advance) wrap(commit []any) []any {
	const head = 5 // the command, the script and its keys
	args := ingestArgs{Base: string(a.Shard), Name: a.Name, From: a.From, Units: len(a.After), After: a.After}
	command := append(appendFields(slices.Clone(commit[:head]), args), commit[head:]...)
	command[1] = ingestScript.sha()
	return command
}
