package store

import (
	"context"
	"embed"
	"fmt"
)

//go:embed migrations/*.sql
var migrations embed.FS

// Migrate applies the files in migrations/ that the database has not seen, in the order of their names and each in one
// transaction. Any number of instances may call it at once. To change the schema, add a file; never edit one.
func (s *Store) Migrate(ctx context.Context) error {
	const createLedger = `CREATE TABLE IF NOT EXISTS shop_migrations (name TEXT PRIMARY KEY)`
	if _, err := s.db.ExecContext(ctx, createLedger); err != nil {
		// PostgreSQL fails the slower of two instances that create a table at once. The table exists by then.
		if _, err := s.db.ExecContext(ctx, createLedger); err != nil {
			return fmt.Errorf("create the table of migrations: %w", err)
		}
	}
	files, err := migrations.ReadDir("migrations")
	if err != nil {
		return err
	}
	for _, file := range files {
		if err := s.apply(ctx, file.Name()); err != nil {
			return fmt.Errorf("migration %s: %w", file.Name(), err)
		}
	}
	return nil
}

func (s *Store) apply(ctx context.Context, name string) error {
	script, err := migrations.ReadFile("migrations/" + name)
	if err != nil {
		return err
	}
	t, err := s.db.DB().BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = t.Rollback() }() // does nothing after a commit

	// The ledger's row is the lock: another instance waits here until this one commits, and then inserts nothing.
	result, err := t.ExecContext(ctx, `INSERT INTO shop_migrations (name) VALUES ($1) ON CONFLICT DO NOTHING`, name)
	if err != nil {
		return err
	}
	if inserted, err := result.RowsAffected(); err != nil || inserted == 0 {
		return err
	}
	if _, err := t.ExecContext(ctx, string(script)); err != nil {
		return err
	}
	return t.Commit()
}
