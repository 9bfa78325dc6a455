package doctor

import (
	"fmt"
	"slices"

	"github.com/eilbote/eilbote/internal/admin"
)

// alerts turns the alerts of live processes into findings of the same kind.
func (s Snapshot) alerts() (found []Finding) {
	for _, p := range s.Presences {
		for _, a := range p.Alerts {
			f := Finding{
				Severity: Error, Kind: Kind(a.Kind), Broker: p.Broker, Fix: a.Remedy,
				Problem: fmt.Sprintf("%s of %s, for %s: %s", a.Subject, who(p, ""), age(s.Now.Sub(a.Since)), a.Cause),
			}
			if f.Kind == StuckSaga {
				f.Remedy = Remedy{Action: ListStuck, Saga: a.Destination} // a saga has the name of its queue
			}
			if a.Warning {
				f.Severity = Warning
			}
			// The destination is on this broker, or else on another one that the process uses.
			isSource := func(d admin.Status) bool { return d.Broker == p.Broker && d.Destination.Name() == a.Destination }
			if i := slices.IndexFunc(s.Statuses, isSource); i >= 0 {
				f.Destination, f.Subscription = s.Statuses[i].Destination, a.Subscription
			}
			found = append(found, f)
		}
	}
	return found
}
