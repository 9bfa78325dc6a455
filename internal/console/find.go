package console

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/internal/admin"
	"github.com/eilbote/eilbote/internal/admin/history"
	"github.com/eilbote/eilbote/internal/doctor"
	"github.com/eilbote/eilbote/internal/messagekey"
)

const mostKeyBytes = 1024

func checkKey(text string) error {
	if len(text) > mostKeyBytes {
		return badInput(fmt.Errorf("the key has %d bytes: search for a part of at most %d", len(text), mostKeyBytes))
	}
	return nil
}

// soughtKey returns the text to search for.
func soughtKey(query url.Values) (string, error) {
	text := query.Get("q")
	if text == "" {
		return "", badInput(errors.New("there is nothing to find: give an ID or a key"))
	}
	return text, checkKey(text)
}

// mailboxesToSearch lists the dead queues that hold messages, or the other mailboxes that do. The
// smallest come first, so that no backlog hides them. The page's state would be too old for this.
func (s *server) mailboxesToSearch(ctx context.Context, query url.Values) ([]mailbox, error) {
	snapshot, err := doctor.Glance(ctx, s.client)
	if err != nil {
		return nil, err
	}
	chosen, depths := []mailbox{}, map[mailbox]int64{}
	for _, status := range snapshot.Statuses {
		for _, report := range status.Mailboxes {
			m := mailboxOf(status, report.Subscription)
			depths[m] = doctor.Held(report)
			if depths[m] > 0 && snapshot.IsDeadQueue(status) == (query.Get("dead") == "true") {
				chosen = append(chosen, m)
			}
		}
	}
	slices.SortStableFunc(chosen, func(a, b mailbox) int { return cmp.Compare(depths[a], depths[b]) })
	return chosen, nil
}

// A mailboxStep is what one step has found in a queue or a subscription.
type mailboxStep struct {
	Messages []messageHit `json:"messages"`
	Read     int          `json:"read"`
	Next     admin.Cursor `json:"next,omitempty"`
}

type messageHit struct {
	messageView
	Where string `json:"where"`
}

// findInMailbox finds nothing in a mailbox that has gone, as a subscription may between two steps.
func (s *server) findInMailbox(ctx context.Context, query url.Values) (mailboxStep, error) {
	step := mailboxStep{Messages: []messageHit{}}
	text, err := soughtKey(query)
	if err != nil {
		return step, err
	}
	key := messagekey.New(text)
	search := admin.Search{
		Keep: func(stored *admin.Stored) bool { return key.Where(stored.Message) != "" },
		From: admin.Cursor(query.Get("cursor")), Limit: pageSize, Until: time.Now().Add(stepTime),
	}
	m, err := s.mailbox(ctx, query)
	var end admin.Step
	if err == nil {
		end, err = s.client.Search(ctx, m.destination(), m.Subscription, search, func(stored *admin.Stored) {
			step.Messages = append(step.Messages, messageHit{viewMessage(m, stored), key.Where(stored.Message)})
		})
	}
	if errors.Is(err, broker.ErrNotFound) {
		return step, nil
	}
	step.Read = end.Read
	if !end.Done {
		step.Next = end.Cursor
	}
	return step, err
}

// A historyStep is what one step has found in the journals.
type historyStep struct {
	Conversations []conversationHit `json:"conversations"`
	Read          int               `json:"read"`
	Indexed       bool              `json:"indexed"` // the key is an ID, and no journal was read yet
	Next          *history.Cursor   `json:"next"`
	Retention     retention         `json:"retention"`
}

// A conversationHit names a conversation, and the earliest of its messages that the step has found.
type conversationHit struct {
	ID       string `json:"id"`
	Message  string `json:"message"`
	Location place  `json:"location"`
	Where    string `json:"where"`
	Sent     int64  `json:"sent"`
}

func (s *server) findInHistory(ctx context.Context, query url.Values) (historyStep, error) {
	text, err := soughtKey(query)
	if err != nil {
		return historyStep{}, err
	}
	var from history.Cursor
	if err := from.UnmarshalText([]byte(query.Get("cursor"))); err != nil {
		return historyStep{}, badInput(err)
	}
	journals, err := s.client.History(ctx)
	if err != nil {
		return historyStep{}, err
	}
	key, step := messagekey.New(text), historyStep{Retention: retentionOf(journals)}
	if query.Get("cursor") == "" {
		mentions, err := journals.LookUp(ctx, key)
		if err != nil || len(mentions) > 0 {
			step.Conversations, step.Indexed, step.Next = conversationsOf(mentions), true, &from
			return step, err
		}
	}
	page, err := journals.Search(ctx, key, from, pageSize, time.Now().Add(stepTime))
	step.Conversations, step.Read, step.Next = conversationsOf(page.Mentions), page.Read, page.Next
	return step, err
}

func conversationsOf(mentions []history.Mention) []conversationHit {
	slices.SortStableFunc(mentions, func(a, b history.Mention) int { return a.Sent.Compare(b.Sent) })
	hits, seen := []conversationHit{}, map[string]bool{}
	for _, m := range mentions {
		if !seen[m.ConversationID] {
			seen[m.ConversationID] = true
			hits = append(hits, conversationHit{m.ConversationID, m.ID, placeOf(m.Location), m.Where, millis(m.Sent)})
		}
	}
	return hits
}

// findInSaga answers null if the saga has no such instance, and fails if it cannot tell.
func (s *server) findInSaga(ctx context.Context, query url.Values) (*admin.SagaDetail, error) {
	text, err := soughtKey(query)
	if err != nil {
		return nil, err
	}
	answer, err := s.client.AskSaga(ctx, query.Get("saga"), admin.SagaQuestion{Show: text})
	if answer.NotFound && errors.Is(err, broker.ErrNotFound) {
		return nil, nil
	}
	return answer.Detail, err
}
