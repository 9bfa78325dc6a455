// Package systems adapts Eilbote, its peers and a raw floor to the harness.
package systems

import (
	"context"
	"time"

	"github.com/eilbote/eilbote/bench/harness"
)

const group = "g"

var ctx = context.Background()

// The names of the systems that are no peers.
const (
	Eilbote = "eilbote"
	Raw     = "raw"
)

// All are the systems that run in this process.
var All = []harness.Spec{
	{Name: Eilbote, N: 100_000, Open: openEilbote},
	{Name: Raw, N: 100_000, Open: openRaw},
	{Name: "watermill", N: 10_000, Open: openWatermill(false)},
	{Name: "watermill-autopipe", N: 20_000, Open: openWatermill(true)},
	{Name: "asynq-8x8", N: 6_000, Open: openAsynq(8, 20*time.Millisecond)},
}
