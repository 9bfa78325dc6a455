package protocol

import "fmt"

// A Fate is what becomes of the charge that an order's saga asks for.
type Fate string

// The fates.
const (
	Paid     Fate = "paid"     // Router replies, long before the deadline
	Declined Fate = "declined" // Router rejects the command
	Ignored  Fate = "ignored"  // Router never replies, and the deadline passes
	Close    Fate = "close"    // the reply races with the deadline
)

// Fates lists them all.
var Fates = []Fate{Paid, Declined, Ignored, Close}

// The steps of the saga. A charge that is answered after the deadline is refunded.
const (
	StartStep    = "start"
	ChargedStep  = "charged"
	DeclinedStep = "declined"
	DeadlineStep = "deadline"
	RefundedStep = "refunded"
)

// Paths returns the series of steps that the order's saga may take. There are none if it has no saga.
func (o Order) Paths() [][]string {
	switch o.Saga {
	case Paid:
		return [][]string{{StartStep, ChargedStep}}
	case Declined:
		return [][]string{{StartStep, DeclinedStep}}
	case Ignored:
		return [][]string{{StartStep, DeadlineStep}}
	case Close:
		return [][]string{{StartStep, ChargedStep}, {StartStep, DeadlineStep, ChargedStep, RefundedStep}}
	default:
		return nil
	}
}

// SagaKey is the key of the order's saga, which Trace finds too.
func (o Order) SagaKey() string { return fmt.Sprintf("order=%d;", o.Number) }
