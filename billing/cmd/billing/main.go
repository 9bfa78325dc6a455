// Command billing runs the billing service on the broker in EILBOTE_URL.
//
// BILLING_DATABASE is a postgres:// URL or the path of a SQLite file, by default billing.db.
package main

import (
	"cmp"
	"os"
	"strings"

	"go.uber.org/fx"

	"github.com/eilbote/eilbote/billing"
	"github.com/eilbote/eilbote/framework"
	"github.com/eilbote/eilbote/tx"
	"github.com/eilbote/eilbote/tx/postgres"
	"github.com/eilbote/eilbote/tx/sqlite"
)

func main() {
	framework.Run("billing", billing.Module, fx.Provide(openDatabase))
}

func openDatabase() (*tx.Database, error) {
	source := cmp.Or(os.Getenv("BILLING_DATABASE"), "billing.db")
	if strings.Contains(source, "://") {
		return postgres.Open(source)
	}
	return sqlite.Open(source)
}
