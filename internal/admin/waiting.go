package admin

import (
	"context"
	"time"

	"github.com/eilbote/eilbote/internal/engine/consume"
)

// Waiting is what a consumer's mailbox holds for its consumers.
type Waiting struct {
	Ready, Behind int64
	Ended         int64         // messages that have ever left
	Oldest        time.Duration // how long the oldest ready message has waited
	Paused        bool
	// IsFetchable says that messages are ready, and that no pause, limit, selector
	// or other consumer keeps them from this consumer.
	IsFetchable bool
}

// Waiting reads the consumer's mailbox.
func (a *Admin) Waiting(ctx context.Context, c *consume.Consumer) (Waiting, error) {
	_, subscription := c.Source()
	s, err := a.status(ctx, c.Target().Destination, scope{subscription: &subscription, figuresOnly: true})
	if err != nil || len(s.Mailboxes) == 0 {
		return Waiting{}, err
	}
	m := s.Mailboxes[0]
	unrestricted := !m.Paused && m.Limits.Rate == 0 && m.Limits.Concurrency == 0
	return Waiting{
		Ready: m.Ready, Behind: m.Behind, Ended: m.Out, Oldest: m.Oldest, Paused: m.Paused,
		IsFetchable: m.Ready > 0 && unrestricted && c.Selector == "" && c.StandingBy() == nil,
	}, nil
}
