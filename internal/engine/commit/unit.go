package commit

import (
	"github.com/eilbote/eilbote/internal/engine/catalog"
	"github.com/eilbote/eilbote/internal/store"
)

// A Unit is work that Redis applies whole or not at all.
type Unit struct {
	Settles []store.Settle
	Puts    []*Outgoing
	Death   *Death             // if the puts are a dead copy and its notice
	Firing  *store.Firing      // if the unit fires a timer or moves a schedule on
	Home    *catalog.Partition // where the unit's marker and outbox are
	// ForwardFrom is the index of the first put that may wait in Home's outbox if it
	// cannot be stored at once. If an earlier put cannot, the unit is refused.
	ForwardFrom int
	Marker      string // if set, a repeat of the unit has no effect
	Patient     bool   // nothing waits for it, so it may wait a moment for others
	Done        Done   // nil unless a consumer holds the entries

	Err      error // the outcome, which the batcher sets
	Repeated bool  // it fires a timer, and a dedupe key has dropped the message
	ended    int64 // puts that were dropped because their target has ended
}

// Done hears what becomes of a unit that settles a consumer's entries. The batcher
// calls it, so it must not block.
type Done interface {
	// Done is called once, when Redis has ruled on the unit or the client has closed.
	// The unit is valid only during the call.
	Done(u *Unit)
	// Stuck is called each time that the broker rejects a unit of a lone settle. Nothing
	// simpler could end the delivery, so the unit is tried again.
	Stuck(cause error)
}

// passesMaxmemory is true for dead-lettering, and for what only ends entries or timers. So it is
// for a declared schedule, without which the service that would drain Redis could not start.
func (u *Unit) passesMaxmemory() bool {
	if len(u.Puts) == 0 {
		return true
	}
	if t := u.Puts[0].timer(); t != nil {
		return (t.Cancel || t.Declared) && len(u.Puts) == 1
	}
	return u.Puts[0].IsDead() && (len(u.Settles) > 0 || u.Marker != "")
}

func (u *Unit) bytes() (n int) {
	for _, o := range u.Puts {
		n += len(o.data)
	}
	return n
}
