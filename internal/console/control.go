package console

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/eilbote/eilbote/internal/admin"
)

// The largest values that the console's form takes.
const (
	highestLimit  = 1_000_000_000
	longestPeriod = 366 * 24 * time.Hour
)

type pauseRequest struct {
	Paused bool `json:"paused"`
}

func (s *server) pause(ctx context.Context, m mailbox, r pauseRequest) error {
	return s.client.SetPaused(ctx, m.destination(), m.Subscription, r.Paused)
}

// A limitRequest changes the limits that it names. Zero lifts one.
type limitRequest struct {
	Concurrency *int  `json:"concurrency,omitempty"`
	Rate        *int  `json:"rate,omitempty"`
	Per         int64 `json:"per,omitempty"`   // milliseconds
	Reset       bool  `json:"reset,omitempty"` // restore the limits that the listeners declare
}

func (s *server) limit(ctx context.Context, m mailbox, r limitRequest) error {
	change := admin.LimitChange{Reset: r.Reset, Concurrency: r.Concurrency}
	if r.Rate != nil {
		change.Rate = &admin.Rate{Limit: *r.Rate, Per: milliseconds(r.Per)}
	}
	if err := change.CheckUpTo(highestLimit, longestPeriod); err != nil {
		return badInput(err)
	}
	return s.client.Limit(ctx, m.destination(), m.Subscription, change)
}

// milliseconds converts n, and saturates where a product would overflow.
func milliseconds(n int64) time.Duration {
	const most = math.MaxInt64 / int64(time.Millisecond)
	return time.Duration(min(max(n, -most), most)) * time.Millisecond
}

func (s *server) forgetGap(ctx context.Context, m mailbox, _ struct{}) error {
	if !m.topic {
		return badInput(fmt.Errorf("%q is a queue: only a subscription has a backfill", m.Name))
	}
	return s.client.ForgetGap(ctx, m.destination(), m.Subscription)
}
