// Command shipping runs the shipping service on the broker in EILBOTE_URL.
//
// SHIPPING_DATABASE is a postgres:// URL or the path of a SQLite file, by default shipping.db.
package main

import (
	"cmp"
	"os"
	"strings"

	"go.uber.org/fx"

	"github.com/eilbote/eilbote/framework"
	"github.com/eilbote/eilbote/shipping"
	"github.com/eilbote/eilbote/tx"
	"github.com/eilbote/eilbote/tx/postgres"
	"github.com/eilbote/eilbote/tx/sqlite"
)

func main() {
	framework.Run("shipping", shipping.Module, fx.Provide(openDatabase))
}

func openDatabase() (*tx.Database, error) {
	source := cmp.Or(os.Getenv("SHIPPING_DATABASE"), "shipping.db")
	if strings.Contains(source, "://") {
		return postgres.Open(source)
	}
	return sqlite.Open(source)
}
