package store

import (
	"context"
	"strings"
	"time"
)

// A Listener is an app's listener on one mailbox. Only Name may have a space.
type Listener struct {
	Destination, Subscription, App, Name string
}

// A Sighting says when a heartbeat last named a listener.
type Sighting struct {
	Listener
	At time.Time
}

// encodeListeners makes one argument of them, since some servers take few.
func encodeListeners(listeners []Listener) string {
	var lines strings.Builder
	for _, l := range listeners {
		lines.WriteString(strings.ReplaceAll(l.Destination+" "+l.Subscription+" "+l.App+" "+l.Name, "\n", " ") + "\n")
	}
	return lines.String()
}

// Sightings returns the listeners that Register was given, the most recent last. The
// namespace keeps 5,000.
func (s *Store) Sightings(ctx context.Context) ([]Sighting, error) {
	r, err := s.runNoWait(ctx, directoryScript, s.Root(), directoryArgs{Step: "listened"})
	if err != nil {
		return nil, err
	}
	var all []Sighting
	for list := r.list(); list.more(); {
		f, at := strings.SplitN(list.text(), " ", 4), list.text()
		if len(f) == 4 {
			all = append(all, Sighting{Listener{f[0], f[1], f[2], f[3]}, time.UnixMilli(number(at))})
		}
	}
	return all, r.end()
}
