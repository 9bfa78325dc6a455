package console

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/eilbote/eilbote/internal/admin"
	"github.com/eilbote/eilbote/message"
)

// The largest values that the console's form takes.
const (
	highestLimit  = 1_000_000_000
	longestPeriod = 366 * 24 * time.Hour
)

type pauseRequest struct {
	Paused bool `json:"paused"`
}

func (s *server) pause(ctx context.Context, m mailbox, r pauseRequest) (int64, error) {
	return 0, s.client.SetPaused(ctx, m.destination(), m.Subscription, r.Paused)
}

// A limitRequest changes the limits that it names. Zero lifts one.
type limitRequest struct {
	Concurrency *int  `json:"concurrency,omitempty"`
	Rate        *int  `json:"rate,omitempty"`
	Per         int64 `json:"per,omitempty"`   // milliseconds
	Reset       bool  `json:"reset,omitempty"` // restore the limits that the listeners declare
}

func (s *server) limit(ctx context.Context, m mailbox, r limitRequest) (int64, error) {
	change := admin.LimitChange{Reset: r.Reset, Concurrency: r.Concurrency}
	if r.Rate != nil {
		change.Rate = &admin.Rate{Limit: *r.Rate, Per: milliseconds(r.Per)}
	}
	if err := change.CheckUpTo(highestLimit, longestPeriod); err != nil {
		return 0, badInput(err)
	}
	return 0, s.client.Limit(ctx, m.destination(), m.Subscription, change)
}

// milliseconds converts n, and saturates where a product would overflow.
func milliseconds(n int64) time.Duration {
	const most = math.MaxInt64 / int64(time.Millisecond)
	return time.Duration(min(max(n, -most), most)) * time.Millisecond
}

// A selection is the messages of a queue to replay or drop.
type selection struct {
	Selector string `json:"selector"`
}

// check refuses a blank selector, so that an omission does not mean everything.
func (r selection) check(m mailbox) error {
	if m.topic {
		return badInput(fmt.Errorf("%q is a topic: name a dead queue", m.Name))
	}
	if strings.TrimSpace(r.Selector) == "" {
		return badInput(errors.New("the selector is blank: write TRUE to mean every message"))
	}
	if _, err := message.ParseSelector(r.Selector); err != nil {
		return badInput(err)
	}
	return nil
}
