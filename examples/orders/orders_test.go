package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eilbote/eilbote/examples/internal/system"
)

func TestCheckFindsEveryKindOfMismatch(t *testing.T) {
	t.Setenv("EILBOTE_URL", "embedded")
	ctx, dir := t.Context(), t.TempDir()
	services, err := system.Start(ctx, system.Config{Dir: dir})
	require.NoError(t, err)
	d := &demo{services: services, story: newNarrator(t.Output())}
	require.NoError(t, d.declinedCard(ctx))
	require.NoError(t, d.plainOrder(ctx))
	require.NoError(t, services.Stop(ctx))
	declined, paid := d.placed[0].id, d.placed[1].id

	summary, err := check(ctx, dir, d.placed)
	require.NoError(t, err)
	require.Contains(t, summary, "1 bills, €34.00")

	for _, test := range []struct{ service, damage, fault string }{
		{"shop", `DELETE FROM orders WHERE billed`, "shop: " + paid + " is missing"},
		{"shop", `UPDATE orders SET billed = FALSE`, "shop: " + paid},
		{"shop", `UPDATE orders SET tracking_id = 'EB1' WHERE billed`, "shop: " + paid},
		{"shop", `UPDATE orders SET label = ''`, "shop: " + paid},
		{"billing", `DELETE FROM bills`, "billing: " + paid + " is missing"},
		{"billing", `UPDATE bills SET amount_cents = 2 * amount_cents`, "billing: " + paid},
		{"billing", `INSERT INTO bills VALUES ('` + declined + `', 1900, 'p')`, "billing: " + declined + " should not be there"},
		{"shipping", `UPDATE shipments SET label = '' WHERE NOT packed`, "shipping: " + declined + " has no label"},
		{"shipping", `UPDATE shipments SET packed = TRUE`, "shipping: " + declined},
	} {
		damaged := filepath.Join(t.TempDir(), "copy")
		require.NoError(t, os.CopyFS(damaged, os.DirFS(dir)))
		db, err := system.OpenDatabase(damaged, test.service)
		require.NoError(t, err)
		_, err = db.ExecContext(ctx, test.damage)
		require.NoError(t, err)
		require.NoError(t, db.Close())

		_, err = check(ctx, damaged, d.placed)

		require.ErrorContains(t, err, test.fault, test.damage)
	}

	// The whole demo fails too, on databases that hold orders which it did not place.
	require.ErrorContains(t, run(ctx, t.Output(), dir), "billing: "+paid+" should not be there")
}
