// Package history reads the journals of the destinations that retain their messages. It joins
// messages with their outcomes, searches them, and builds the trees of conversations.
package history

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/oklog/ulid/v2"
	"golang.org/x/sync/errgroup"

	"github.com/eilbote/eilbote/internal/engine/catalog"
	"github.com/eilbote/eilbote/internal/store"
	"github.com/eilbote/eilbote/message"
)

// readersAtOnce is how many journals are read at the same time.
const readersAtOnce = 8

// A Record is a retained message and what became of it.
type Record struct {
	*message.Message
	Location message.Destination // whose journal has it
	Stored   time.Time           // when it arrived there
	Outcomes []Outcome           // in order of time
}

// An Outcome is one thing that happened to a message.
type Outcome struct {
	Result                      string
	Subscription, App, Listener string
	Attempt                     int
	Error                       string
	Time                        time.Time
	Took                        time.Duration
}

// A Reader reads the journals that there were when it was opened.
type Reader struct {
	journals []journal
	// Retained and Unretained name the destinations with and without a journal.
	Retained, Unretained []message.Destination
}

// A journal is that of one partition.
type journal struct {
	broker   *catalog.Broker
	shard    store.Shard
	location message.Destination
}

func (j *journal) read(ctx context.Context, from int64, keys []ulid.ULID) (page store.JournalPage, err error) {
	err = j.broker.Retry(ctx, func(ctx context.Context) (err error) {
		page, err = j.broker.Store.ReadJournal(ctx, j.shard, from, keys)
		return err
	})
	return page, err
}

// Open finds the journals of all brokers.
func Open(ctx context.Context, c *catalog.Catalog) (*Reader, error) {
	if c.IsClosed() {
		return nil, catalog.ErrClosed
	}
	h := new(Reader)
	for _, b := range c.Brokers() {
		names, err := b.Store.Names(ctx)
		if err != nil {
			return nil, err
		}
		roots := make([]store.Description, len(names))
		err = inParallel(ctx, len(names), func(ctx context.Context, i int) (err error) {
			roots[i], _, err = b.Store.Declare(ctx, names[i], 0, store.Read, store.Description{})
			if errors.Is(err, store.ErrGone) {
				return nil
			}
			return err
		})
		if err != nil {
			return nil, err
		}
		for i, root := range roots {
			h.add(b, names[i], root)
		}
	}
	return h, nil
}

func (h *Reader) add(b *catalog.Broker, name string, root store.Description) {
	location := b.Localize(b.Target(name, root.Topic).Stored(b))
	if root.Retain == 0 {
		h.Unretained = append(h.Unretained, location)
		return
	}
	h.Retained = append(h.Retained, location)
	for partition := range root.Partitions {
		h.journals = append(h.journals, journal{b, b.Store.Shard(name, partition), location})
	}
}

func inParallel(ctx context.Context, n int, do func(context.Context, int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(readersAtOnce)
	for i := range n {
		group.Go(func() error { return do(ctx, i) })
	}
	return group.Wait()
}

// byID matches the selectors that the index can answer.
var byID = regexp.MustCompile(`^\s*(?:JMSMessageID|JMSXConversationID)\s*=\s*'(\w{26})'\s*$`)

// Select yields the retained messages that match, oldest first. It reads all journals before it
// yields the first, and holds the matches in memory, unless the selector only asks for one
// message's or conversation's ID. Progress, which may be nil, is told how many messages it has read.
func (h *Reader) Select(ctx context.Context, expression string, progress func(int64)) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		traces, err := h.selectTraces(ctx, expression, progress)
		if err != nil {
			yield(Record{}, err)
			return
		}
		for i, t := range traces {
			traces[i] = nil
			if !yield(t.record(), nil) {
				return
			}
		}
	}
}

func (h *Reader) selectTraces(ctx context.Context, expression string, progress func(int64)) ([]*trace, error) {
	selector, err := message.ParseSelector(expression)
	if err != nil {
		return nil, err
	}
	if match := byID.FindStringSubmatch(expression); match != nil {
		return h.lookUp(ctx, parseIDs(match[1:]), selector.Matches)
	}
	return h.search(ctx, selector.Matches, progress)
}

// search reads all journals.
func (h *Reader) search(ctx context.Context, match func(*message.Message) bool, progress func(int64)) ([]*trace, error) {
	var mu sync.Mutex
	var read int64
	return h.gather(ctx, match, func(ctx context.Context, c *collector) error {
		return c.read(ctx, nil, func(messages int64) {
			mu.Lock()
			defer mu.Unlock()
			read += messages
			if progress != nil {
				progress(read)
			}
		})
	})
}

// Conversations returns the retained messages of the conversations with these IDs, oldest first.
func (h *Reader) Conversations(ctx context.Context, ids []string) ([]Record, error) {
	wanted := map[string]bool{}
	for _, id := range ids {
		wanted[id] = true
	}
	traces, err := h.lookUp(ctx, parseIDs(ids), func(m *message.Message) bool { return wanted[m.ConversationID] })
	records := make([]Record, len(traces))
	for i, t := range traces {
		records[i], traces[i] = t.record(), nil
	}
	return records, err
}

// parseIDs leaves out what is no ID, and so matches nothing.
func parseIDs(texts []string) (ids []ulid.ULID) {
	for _, text := range texts {
		if id, err := ulid.ParseStrict(text); err == nil {
			ids = append(ids, id)
		}
	}
	return ids
}

// lookUp finds messages by their own IDs or their conversations', through the index. Match must
// refuse all others.
func (h *Reader) lookUp(ctx context.Context, ids []ulid.ULID, match func(*message.Message) bool) ([]*trace, error) {
	return h.gather(ctx, match, func(ctx context.Context, c *collector) error {
		c.skipOutcomes = true
		if err := c.readKeys(ctx, ids); err != nil {
			return err
		}
		// An outcome is indexed by its message's ID alone.
		var found []ulid.ULID
		for id := range c.traces {
			found = append(found, id)
		}
		c.skipOutcomes, c.skipNew = false, true
		return c.readKeys(ctx, found)
	})
}

// gather lets a collector read each journal, and returns what they have found, oldest first.
func (h *Reader) gather(ctx context.Context, match func(*message.Message) bool, read func(context.Context, *collector) error) ([]*trace, error) {
	collectors := make([]*collector, len(h.journals))
	err := inParallel(ctx, len(collectors), func(ctx context.Context, i int) error {
		collectors[i] = &collector{journal: &h.journals[i], match: match, traces: map[ulid.ULID]*trace{}}
		return read(ctx, collectors[i])
	})
	if err != nil {
		return nil, err
	}
	var all []*trace
	for _, c := range collectors {
		for _, t := range c.traces {
			all = append(all, t)
		}
	}
	slices.SortFunc(all, func(a, b *trace) int {
		return cmp.Or(cmp.Compare(a.id.Time(), b.id.Time()), cmp.Compare(a.stored, b.stored), a.id.Compare(b.id),
			strings.Compare(string(a.journal.shard), string(b.journal.shard)))
	})
	return all, nil
}
