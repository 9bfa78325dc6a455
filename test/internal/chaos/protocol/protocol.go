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
	Orders   = "orders"
	Routed   = "routed"
	Booked   = "booked"
	Receipts = "receipts"
)

// The stages that are not named after their services.
const (
	DeadStage    = "dead"    // Archive records what is in the dead queue
	ReceiptStage = "receipt" // Ledger records what is in Receipts
)

// Lease is that of every worker.
const Lease = 1500 * time.Millisecond

// Settings are a worker's first line of input.
type Settings struct {
	Service    Service
	URL        string
	Replicas   int
	Partitions int    // of Orders
	Database   string // a URL or a path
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
}

// Stages returns where the order must take effect.
func (o Order) Stages() []string {
	switch {
	case o.Rejected:
		return []string{DeadStage}
	case o.Receipt:
		return []string{string(Ledger), string(Archive), ReceiptStage}
	default:
		return []string{string(Ledger), string(Archive)}
	}
}

// Trace finds the number of an order in whatever stores it.
var Trace = regexp.MustCompile(`\{"order":(\d+)`)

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
