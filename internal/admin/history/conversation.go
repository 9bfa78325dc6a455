package history

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/oklog/ulid/v2"

	"github.com/eilbote/eilbote/internal/engine/catalog"
	"github.com/eilbote/eilbote/internal/messagekey"
	"github.com/eilbote/eilbote/message"
)

// A Query says which conversations to find: those with a message that it matches.
type Query struct {
	ids   []ulid.ULID // to look up in the index first
	exact bool        // what the index does not have, a search would not find either
	match func(*message.Message) bool
}

// BySelector matches what the selector does.
func BySelector(expression string) (Query, error) {
	selector, err := message.ParseSelector(expression)
	q := Query{match: selector.Matches}
	if match := byID.FindStringSubmatch(expression); match != nil {
		q.ids, q.exact = parseIDs(match[1:]), true
	}
	return q, err
}

// ByKey matches a message that has the key as its correlation ID, group, timer's name or the value
// of a property, or in either case as its own ID, its conversation's or its cause's. If the index
// knows the key as an ID, Find looks no further.
func ByKey(key string) Query {
	k := messagekey.New(key)
	return Query{ids: parseIDs([]string{k.ID()}), match: k.IsFieldOf}
}

// A Conversation is what is retained of the messages that one message has led to.
type Conversation struct {
	ID string
	// Nodes are its tree, depth first: each is followed by those that it caused, oldest first.
	Nodes []Node
}

// A Node is one message of a conversation.
type Node struct {
	// Record has only its message's ID if that is Missing.
	Record
	// Missing says that the message is known only as the cause of others. What caused it is
	// unknown, so it stands directly below the conversation's first message.
	Missing bool
	Matched bool // the query matches it
	Depth   int  // 0 for the first message
	Last    bool // its cause has caused no later one
}

// HasFailed reports whether the message has ever failed, died or been dropped.
func (n *Node) HasFailed() bool {
	return slices.ContainsFunc(n.Outcomes, func(o Outcome) bool {
		return !slices.Contains([]string{"handled", "replayed", "duplicate", "unrouted"}, o.Result)
	})
}

// IsWaiting reports whether the message has no outcome yet, or is to be delivered again. A
// subscription that has never had it is unknown to the journal, and does not count.
func (n *Node) IsWaiting() bool {
	last := map[string]string{}
	for _, o := range n.Outcomes {
		last[o.Subscription] = o.Result
	}
	for _, result := range last {
		if result == "failed" || result == "replayed" {
			return true
		}
	}
	return len(last) == 0 && !n.Missing
}

// Find returns the conversations that a query finds, oldest first, and how many there are. With a
// limit above 0 it returns only that many, those that began last. Unless the index answers the query,
// it reads all journals, and tells progress, which may be nil, how many messages it has read.
func (h *Reader) Find(ctx context.Context, q Query, limit int, progress func(int64)) (found []Conversation, total int, err error) {
	ids, err := h.findIDs(ctx, q, progress)
	if err != nil {
		return nil, 0, err
	}
	total = len(ids)
	if limit > 0 {
		ids = ids[max(0, total-limit):]
	}
	records, err := h.Conversations(ctx, ids)
	if err != nil {
		return nil, 0, err
	}
	byConversation := map[string][]Record{}
	for _, r := range records {
		byConversation[r.ConversationID] = append(byConversation[r.ConversationID], r)
	}
	for _, id := range ids {
		if records := byConversation[id]; len(records) > 0 {
			found = append(found, Conversation{id, tree(id, records, q.match)})
		} else {
			total-- // it was trimmed meanwhile
		}
	}
	return found, total, nil
}

// Conversation returns the conversation that has the ID, or one of whose retained messages does. It
// uses the index alone, and fails with ErrNotFound. Match says which nodes are Matched.
func (h *Reader) Conversation(ctx context.Context, id string, match func(*message.Message) bool) (Conversation, error) {
	mentions, err := h.LookUp(ctx, messagekey.New(id))
	var records []Record
	if len(mentions) > 0 {
		records, err = h.Conversations(ctx, []string{mentions[0].ConversationID})
	}
	if err != nil {
		return Conversation{}, err
	}
	if len(records) == 0 {
		return Conversation{}, fmt.Errorf("no retained message has the ID %.50q: %w", id, catalog.ErrNotFound)
	}
	return Conversation{records[0].ConversationID, tree(records[0].ConversationID, records, match)}, nil
}

// findIDs returns the IDs of the conversations with a match, in order. It keeps no message.
func (h *Reader) findIDs(ctx context.Context, q Query, progress func(int64)) ([]string, error) {
	var mu sync.Mutex
	ids := map[string]bool{}
	note := func(m *message.Message) bool {
		if q.match(m) {
			mu.Lock()
			defer mu.Unlock()
			ids[m.ConversationID] = true
		}
		return false
	}
	_, err := h.gather(ctx, note, func(ctx context.Context, c *collector) error { return c.readKeys(ctx, q.ids) })
	// A business key may look like an ID.
	if err == nil && len(ids) == 0 && !q.exact {
		_, err = h.search(ctx, note, progress)
	}
	return slices.Sorted(maps.Keys(ids)), err
}

// tree arranges a conversation's records, which come oldest first.
func tree(conversation string, records []Record, match func(*message.Message) bool) []Node {
	nodes := make([]Node, len(records))
	byID := map[string]int{} // of a message that was imported elsewhere too, the first record
	for i, r := range slices.Backward(records) {
		nodes[i], byID[r.ID] = Node{Record: r, Matched: match(r.Message)}, i
	}
	children := map[int][]int{}
	place := func(id string) (at int, isNew bool) {
		at, known := byID[id]
		if !known {
			at, byID[id] = len(nodes), len(nodes)
			nodes = append(nodes, Node{Record: Record{Message: &message.Message{Header: message.Header{ID: id}}}, Missing: true})
		}
		return at, !known
	}
	root, _ := place(conversation)
	for i, r := range records {
		if r.ID == conversation {
			continue
		}
		cause, isNew := place(cmp.Or(r.CausationID, conversation))
		if isNew {
			children[root] = append(children[root], cause)
		}
		children[cause] = append(children[cause], i)
	}

	ordered, seen := make([]Node, 0, len(nodes)), make([]bool, len(nodes))
	walk := func(top int) {
		nodes[top].Last = true
		for stack := []int{top}; len(stack) > 0; {
			at := stack[len(stack)-1]
			stack = stack[:len(stack)-1]
			if seen[at] {
				continue
			}
			seen[at], ordered = true, append(ordered, nodes[at])
			for i, child := range slices.Backward(children[at]) {
				nodes[child].Depth, nodes[child].Last = nodes[at].Depth+1, i == len(children[at])-1
				stack = append(stack, child)
			}
		}
	}
	walk(root)
	// What is left are further copies of the first message, and damaged ones whose causes form a circle.
	for i := range records {
		walk(i)
	}
	return ordered
}
