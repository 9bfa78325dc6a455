package history

import (
	"context"
	"slices"
	"time"

	"github.com/oklog/ulid/v2"

	"github.com/eilbote/eilbote/internal/engine/dead"
	"github.com/eilbote/eilbote/internal/store"
	"github.com/eilbote/eilbote/internal/wire"
	"github.com/eilbote/eilbote/message"
)

// A trace is a Record whose message is not decoded yet, which would double its size.
type trace struct {
	journal  *journal
	id       ulid.ULID
	data     string
	stored   int64
	outcomes []Outcome
}

// record shows an entry that cannot be read as a message without an ID whose body is the entry.
func (t *trace) record() Record {
	r := Record{Location: t.journal.location, Stored: time.UnixMilli(t.stored), Outcomes: t.outcomes}
	if e, err := t.journal.broker.Decode(&store.Entry{Data: t.data}); err == nil {
		r.Message = &e.Message
	} else {
		r.Message = &message.Message{ContentType: dead.JunkType, Body: []byte(t.data)}
	}
	return r
}

// A collector joins the messages of one journal with their outcomes.
type collector struct {
	journal      *journal
	match        func(*message.Message) bool
	traces       map[ulid.ULID]*trace
	skipOutcomes bool
	skipNew      bool               // only the outcomes of messages that it has
	keys         map[ulid.ULID]bool // that it is reading; nil for all
}

// mostLookedUp bounds the IDs that are sought through the index. Each call's worth of them takes a
// pass over all of it, so for more it is cheaper to read the journal once.
const mostLookedUp = 4 * store.MostJournalKeys

func (c *collector) readKeys(ctx context.Context, ids []ulid.ULID) error {
	if len(ids) > mostLookedUp {
		c.keys = nil
		return c.read(ctx, nil, func(int64) {})
	}
	for keys := range slices.Chunk(ids, store.MostJournalKeys) {
		c.keys = map[ulid.ULID]bool{}
		for _, key := range keys {
			c.keys[key] = true
		}
		if err := c.read(ctx, keys, func(int64) {}); err != nil {
			return err
		}
	}
	return nil
}

// read goes as far as the journal reached when it began, so that busy senders cannot keep it going.
func (c *collector) read(ctx context.Context, keys []ulid.ULID, progress func(messages int64)) error {
	for next, last := int64(0), int64(-1); last < 0 || next <= last; {
		page, err := c.journal.read(ctx, next, keys)
		if err != nil {
			return err
		}
		if last < 0 || page.Last < last {
			last = page.Last
		}
		next = page.Next
		var messages int64
		for i := range page.Items {
			if c.add(&page.Items[i]) {
				messages++
			}
		}
		progress(messages)
	}
	return nil
}

// add reports whether the item is a message.
func (c *collector) add(item *store.JournalItem) bool {
	if item.Kind == store.OutcomeItem {
		r := item.Result
		c.addOutcome(item.ID, Outcome{
			Result: r.Name, Subscription: item.Subscription, App: item.App, Listener: item.Listener,
			Attempt: r.Attempt, Error: r.Error, Time: time.UnixMilli(item.Time), Took: r.Took,
		})
		return false
	}
	var e wire.Envelope
	if err := e.DecodeHeader(item.Data); err != nil {
		return true // it has no ID by which to tell its outcomes
	}
	if c.traces[e.ULID] == nil && !c.skipNew && c.match(&e.Message) {
		c.traces[e.ULID] = &trace{journal: c.journal, id: e.ULID, data: item.Data, stored: item.Time}
	}
	if item.Kind == store.ReplayItem && (c.keys == nil || c.keys[e.ULID]) {
		c.addOutcome(e.ULID, Outcome{Result: "replayed", Subscription: item.Subscription, Time: time.UnixMilli(item.Time)})
	}
	return true
}

func (c *collector) addOutcome(id ulid.ULID, o Outcome) {
	if t := c.traces[id]; t != nil && !c.skipOutcomes {
		t.outcomes = append(t.outcomes, o)
	}
}
