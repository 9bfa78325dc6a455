// Package scan takes from a mailbox only the entries that a filter wants. Redis cannot
// evaluate a selector, so a Scan reads the lanes with cursors of its own. It uses
// nothing but one member's store.Reader.
package scan

import (
	"cmp"
	"context"
	"strings"

	"github.com/eilbote/eilbote/internal/store"
	"github.com/eilbote/eilbote/internal/wire"
	"github.com/eilbote/eilbote/message"
)

// A Scan finds the entries of a mailbox that a filter wants. It looks at each
// entry once and leaves the others where they are.
type Scan struct {
	wants   func(*message.Message) bool
	reader  store.Reader
	cursors map[string]string        // by lane
	matches map[string][]store.Entry // by lane, without their data
}

// New returns a scan that starts at the head of each lane.
func New(wants func(*message.Message) bool, reader store.Reader) *Scan {
	return &Scan{wants: wants, reader: reader, cursors: map[string]string{}, matches: map[string][]store.Entry{}}
}

// Take is Reader.Take among the matches. It reports Dry, after which the caller waits
// for the bell, only if a limit holds the matches back, or if there were none even
// after the bell had been set.
func (s *Scan) Take(ctx context.Context, n int) (store.Fetch, error) {
	chosen, unfinished, err := s.look(ctx)
	if err != nil {
		return store.Fetch{}, err
	}
	chosen = chosen[:min(len(chosen), n+64)] // others may have taken some
	fetch, err := s.reader.Choose(ctx, n, chosen)
	if err != nil {
		return fetch, err
	}
	for _, e := range chosen[:fetch.Tried] {
		s.matches[e.Lane] = s.matches[e.Lane][1:]
	}
	fetch.Floor = "" // direct reads would ignore the filter
	if !fetch.Dry || fetch.Tried < len(chosen) {
		return fetch, nil
	}
	if fetch.Wait > 0 {
		return fetch, nil
	}
	if len(chosen) > 0 || unfinished {
		fetch.Dry = false
		return fetch, nil
	}
	chosen, unfinished, err = s.look(ctx)
	fetch.Dry = len(chosen) == 0 && !unfinished
	return fetch, err
}

// look scans a page of each lane that has no match waiting. It returns the
// matches that are next, and whether a lane has more to scan.
func (s *Scan) look(ctx context.Context) (chosen []store.Entry, unfinished bool, err error) {
	cursors, seen := map[string]string{}, map[string]int{}
	for _, lane := range s.reader.Lanes() {
		if len(s.matches[lane]) == 0 {
			cursors[lane] = cmp.Or(s.cursors[lane], "0-0")
		}
	}
	var entries []store.Entry
	var page int
	if len(cursors) > 0 {
		if entries, page, err = s.reader.Scan(ctx, cursors); err != nil {
			return nil, false, err
		}
	}
	for _, e := range entries {
		e.ID = strings.Clone(e.ID) // or it would keep the whole page in memory
		s.cursors[e.Lane] = e.ID
		seen[e.Lane]++
		// An entry that cannot be read matches, so that someone takes it to the dead queue.
		var envelope wire.Envelope
		if envelope.DecodeHeader(e.Data) != nil || s.wants(&envelope.Message) {
			s.matches[e.Lane] = append(s.matches[e.Lane], store.Entry{Lane: e.Lane, ID: e.ID})
		}
	}
	for _, lane := range s.reader.Lanes() {
		chosen = append(chosen, s.matches[lane]...)
		// A less urgent lane waits until this one has been scanned to its end.
		if _, scanned := cursors[lane]; !scanned || seen[lane] == page {
			return chosen, true, nil
		}
	}
	return chosen, false, nil
}
