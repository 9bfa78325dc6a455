package console

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/eilbote/eilbote/internal/admin"
	"github.com/eilbote/eilbote/message"
)

// mostRemoved bounds one step of a replay or a drop, so that the page can show progress and stop.
const mostRemoved = 5000

// A removalStep is one step of a replay or a drop.
type removalStep struct {
	Selector string       `json:"selector"`
	Cursor   string       `json:"cursor,omitempty"`
	Counted  admin.Cursor `json:"counted,omitempty"` // that of a deadCount, whose messages are the only ones to take
}

// A removalOutcome is what such a step has done.
type removalOutcome struct {
	Count int64        `json:"count"`
	Done  bool         `json:"done"`
	Next  admin.Cursor `json:"next,omitempty"`  // to go on from
	Stuck string       `json:"stuck,omitempty"` // why some messages could not be replayed
	Error string       `json:"error,omitempty"` // what has ended the step after it had removed some
}

// A remover is the admin's ReplayFound or DropFound.
type remover func(context.Context, message.Destination, admin.Search, func(int64)) (admin.Removed, error)

// step refuses a blank selector, so that an omission does not mean everything.
func (remove remover) step(ctx context.Context, queue destination, step removalStep) (outcome removalOutcome, err error) {
	if queue.Topic {
		return outcome, badInput(fmt.Errorf("%q is a topic: name a dead queue", queue.Destination.Name()))
	}
	if strings.TrimSpace(step.Selector) == "" {
		return outcome, badInput(errors.New("the selector is blank: write TRUE to mean every message"))
	}
	search, err := newSearch(step.Selector, step.Cursor, mostRemoved)
	if err != nil {
		return outcome, err
	}
	if step.Counted != "" {
		search.Within, search.Keep = step.Counted, (*admin.Stored).IsDead
	}
	removed, err := remove(ctx, queue.physical(), search, nil)
	if err != nil && removed.Count == 0 {
		return outcome, err
	}
	outcome = removalOutcome{Count: removed.Count, Done: removed.Done, Stuck: errorText(removed.Stuck), Error: errorText(err)}
	if !removed.Done {
		outcome.Next = removed.Cursor
	}
	return outcome, nil
}

func errorText(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}
