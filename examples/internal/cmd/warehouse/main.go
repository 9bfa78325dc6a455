// Command warehouse runs the simulated warehouse on the broker in EILBOTE_URL.
package main

import (
	"github.com/eilbote/eilbote/examples/internal/warehouse"
	"github.com/eilbote/eilbote/framework"
)

func main() {
	framework.Run("warehouse", warehouse.Module)
}
