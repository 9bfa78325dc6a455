// Package protocol is what a chaos run and its workers tell each other, as JSON lines on the workers'
// standard input and output.
package protocol

import (
	"regexp"
	"time"

	"github.com/eilbote/eilbote/test/internal/chaos/check"
)

// A Service is a worker's part in the pipeline.
type Service string

// The services, in the order in which a message meets them.
const (
	Source  Service = "source"  // sends to the queue Orders
	Router  Service = "router"  // broker only: from Orders to the topic Routed
	Ledger  Service = "ledger"  // on PostgreSQL: from Routed to the queue Booked
	Archive Service = "archive" // on SQLite: from Booked, for some orders to the queue Receipts
)

// The destinations.
const (
	Orders    = "orders"
	Routed    = "routed"
	Booked    = "booked"
	Receipts  = "receipts"
	Alarms    = "alarms"  // the timers, which Ledger handles at a limited rate
	Sales     = "sales"   // starts the saga of Ledger
	Charges   = "charges" // the saga's commands, which Router answers
	SagaQueue = string(Ledger) + "." + SagaName
)

// SagaName names the saga of Ledger.
const SagaName = "sale"

// The stages that are not named after their services.
const (
	DeadStage    = "dead"    // Archive records what is in the dead queue
	ReceiptStage = "receipt" // Ledger records what is in Receipts
	SagaStage    = "saga"    // the first step of a saga

	ReminderStage = "reminder" // a short timer, whose handler replaces or cancels the order's timeout
	TimeoutStage  = "timeout"  // the timer that has replaced it
	StaleStage    = "stale"    // the timeout as it was first set, which must never fire
)

// Ledger notes times in its table "times": under TickSeries that of each tick of its schedule, which has one
// each second, and under a group of Alarms when each of that group's handlers started.
const (
	TickSeries    = "tick"
	AlarmInterval = 100 * time.Millisecond // between two starts in a group
)

// Lease is that of every worker.
const Lease = 1500 * time.Millisecond

// Settings are a worker's first line of input.
type Settings struct {
	Service      Service
	URL          string
	Replicas     int
	Partitions   int    // of Orders
	Database     string // a URL or a path
	JournalBytes int64  // bounds the journals of Orders, Routed and Booked, unless it is 0
	// A worker with Proxies connects through a go-redis client of its own, which dials
	// the proxy of each address in place of that address.
	Proxies map[string]string
}

// An Order is the body of every message. It says what is to happen to it.
type Order struct {
	Number   int           `json:"order"`
	Group    string        `json:"group,omitempty"`
	Priority int           `json:"priority,omitempty"`
	Patience time.Duration `json:"patience,omitempty"` // of Source, if limited
	Delay    time.Duration `json:"delay,omitempty"`    // of every send
	FailsAt  Service       `json:"failsAt,omitempty"`  // on the first attempt, after all its work
	Rejected bool          `json:"rejected,omitempty"` // by Ledger, after all its work
	Receipt  bool          `json:"receipt,omitempty"`
	TimersBy Service       `json:"timersBy,omitempty"` // sets a reminder and a timeout, in its transaction
	TimesOut bool          `json:"timesOut,omitempty"` // the reminder replaces the timeout, and does not cancel it
	Alarm    string        `json:"alarm,omitempty"`    // in a timer: its stage
	Saga     Fate          `json:"saga,omitempty"`     // Ledger starts one, in its transaction
}

// Stages returns where the order must take effect.
func (o Order) Stages() []string {
	if o.Rejected {
		return []string{DeadStage}
	}
	stages := []string{string(Ledger), string(Archive)}
	if o.Receipt {
		stages = append(stages, ReceiptStage)
	}
	if o.TimersBy != "" {
		stages = append(stages, ReminderStage)
	}
	if o.TimesOut {
		stages = append(stages, TimeoutStage)
	}
	if o.Saga != "" {
		stages = append(stages, SagaStage)
	}
	if o.Saga == Declined {
		stages = append(stages, DeadStage)
	}
	return stages
}

// Trace finds the number of an order in whatever stores it.
var Trace = regexp.MustCompile(`(?:\{"order":|order=)(\d+)`)

// A Command has one field set. The end of input stops a worker cleanly.
type Command struct {
	Send    *Order `json:",omitempty"`
	Hold    bool   `json:",omitempty"` // the next order, just before its send or commit
	Release bool   `json:",omitempty"`
}

// An Event says that a worker is ready, holds an order, or has a verdict on one.
type Event struct {
	Ready   bool          `json:",omitempty"`
	Held    bool          `json:",omitempty"`
	Verdict check.Verdict `json:",omitempty"`
	Number  int           `json:",omitempty"`
}
