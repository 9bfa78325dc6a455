// Package payment stands in for a payment provider. Replace it with a client for yours.
package payment

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/eilbote/eilbote/billing/internal/core"
)

// A Simulator moves no money. Like a provider's test mode, it decides by the order's payment token:
//
//	tok_ok         pays
//	tok_flaky      times out twice, then pays
//	tok_low_funds  is declined once, then pays
//
// Any other token is declined. Tries are counted in memory. The zero value is ready for concurrent use.
type Simulator struct {
	mu       sync.Mutex
	failures map[string]int // by order, until it is paid
}

// Charge implements core.Gateway.
func (s *Simulator) Charge(_ context.Context, order core.Order) (string, error) {
	switch order.PaymentToken {
	case "tok_ok":
	case "tok_flaky":
		if s.fails(order.ID, 2) {
			return "", errors.New("the payment provider timed out")
		}
	case "tok_low_funds":
		if s.fails(order.ID, 1) {
			return "", fmt.Errorf("%w: insufficient funds", core.ErrDeclined)
		}
	default:
		return "", fmt.Errorf("%w: unknown card", core.ErrDeclined)
	}
	return "pay-" + order.ID, nil
}

// fails reports whether this try is among the first few for its order.
func (s *Simulator) fails(orderID string, times int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failures[orderID] == times {
		delete(s.failures, orderID)
		return false
	}
	if s.failures == nil {
		s.failures = map[string]int{}
	}
	s.failures[orderID]++
	return true
}
