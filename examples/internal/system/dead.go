package system

import (
	"context"
	"fmt"
	"time"

	"github.com/eilbote/eilbote/message"
)

// AwaitDead returns an order's message once it is in the DMQ, and leaves it there.
func (s *System) AwaitDead(ctx context.Context, id string) (*message.Message, error) {
	for {
		for dead, err := range s.Client.Browse(ctx, message.DMQ, "") {
			if err != nil || dead.Properties["orderId"] == id {
				return dead, err
			}
		}
		select {
		case <-time.After(50 * time.Millisecond):
		case <-ctx.Done():
			return nil, fmt.Errorf("order %s is not in the DMQ: %w", id, ctx.Err())
		}
	}
}
