package history

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/eilbote/eilbote/internal/messagekey"
	"github.com/eilbote/eilbote/internal/store"
	"github.com/eilbote/eilbote/internal/wire"
	"github.com/eilbote/eilbote/message"
)

// A Mention is a retained message that has a key.
type Mention struct {
	ID, ConversationID string
	Location           message.Destination
	Sent               time.Time
	Where              string // from Key.Where
}

func newMention(m *message.Message, location message.Destination, where string) Mention {
	// A header's strings share the memory of the whole message.
	return Mention{strings.Clone(m.ID), strings.Clone(m.ConversationID), location, m.Timestamp, where}
}

// LookUp finds, through the index, the messages that have a key as their own ID or their conversation's.
func (h *Reader) LookUp(ctx context.Context, key messagekey.Key) ([]Mention, error) {
	ids := parseIDs([]string{key.ID()})
	hasID := func(m *message.Message) bool { return m.ID == key.ID() || m.ConversationID == key.ID() }
	traces, err := h.gather(ctx, hasID, func(ctx context.Context, c *collector) error { return c.readKeys(ctx, ids) })
	mentions := make([]Mention, len(traces))
	for i, t := range traces {
		r := t.record()
		mentions[i] = newMention(r.Message, r.Location, key.Where(r.Message))
	}
	return mentions, err
}

// A Cursor is the place from which a search of the journals goes on. The zero value is
// the start. It stays valid while journals are trimmed, added and deleted.
type Cursor struct {
	journal string // the first that is not searched to its end
	segment int64  // the next to read there, or 0 for the latest
}

// MarshalText implements encoding.TextMarshaler.
func (c Cursor) MarshalText() ([]byte, error) {
	return fmt.Appendf(nil, "%d %s", c.segment, c.journal), nil
}

// UnmarshalText reads what MarshalText has written. An empty text is the start.
func (c *Cursor) UnmarshalText(text []byte) error {
	if len(text) == 0 {
		*c = Cursor{}
		return nil
	}
	number, journal, _ := strings.Cut(string(text), " ")
	segment, err := strconv.ParseUint(number, 10, 31)
	if err != nil {
		return fmt.Errorf("%.50q is no place in the history: start the search again", text)
	}
	*c = Cursor{journal, int64(segment)}
	return nil
}

// A Page is the result of one call of Search.
type Page struct {
	Mentions []Mention
	Read     int     // how many messages it has looked at
	Next     *Cursor // nil at the end
}

// Search reads on from a cursor, one journal after another and each from its latest segment to its
// oldest. It returns after the segment with which it has found enough mentions or passed the deadline.
func (h *Reader) Search(ctx context.Context, key messagekey.Key, from Cursor, enough int, deadline time.Time) (Page, error) {
	journals := slices.SortedFunc(slices.Values(h.journals), func(a, b journal) int { return strings.Compare(a.name(), b.name()) })
	journals = slices.DeleteFunc(journals, func(j journal) bool { return j.name() < from.journal })
	var page Page
	for len(journals) > 0 {
		j := &journals[0]
		if j.name() != from.journal {
			from = Cursor{journal: j.name()}
		}
		next, err := j.searchSegment(ctx, key, from.segment, &page)
		if err != nil {
			return Page{}, err
		}
		from.segment = next
		if next == 0 {
			journals = journals[1:]
			if len(journals) == 0 {
				break
			}
			from.journal = journals[0].name()
		}
		if len(page.Mentions) >= enough || time.Now().After(deadline) {
			page.Next = &from
			break
		}
	}
	return page, nil
}

func (j *journal) name() string { return j.broker.Name + " " + string(j.shard) }

// searchSegment adds one segment to the page, and returns the segment before it, or 0 if there is none.
// For the segment 0 it only returns the latest.
func (j *journal) searchSegment(ctx context.Context, key messagekey.Key, segment int64, page *Page) (next int64, err error) {
	if segment == 0 {
		bounds, err := j.read(ctx, math.MaxInt32, nil)
		return bounds.Last, err
	}
	read, err := j.read(ctx, segment, nil)
	if err != nil || segment < read.First { // it was trimmed meanwhile
		return 0, err
	}
	for _, item := range slices.Backward(read.Items) {
		if item.Kind == store.OutcomeItem {
			continue
		}
		page.Read++
		var e wire.Envelope
		if e.Decode(item.Data) != nil {
			continue // it has no conversation
		}
		if where := key.Where(&e.Message); where != "" {
			page.Mentions = append(page.Mentions, newMention(&e.Message, j.location, where))
		}
	}
	if segment == read.First {
		return 0, nil
	}
	return min(segment-1, read.Last), nil
}
