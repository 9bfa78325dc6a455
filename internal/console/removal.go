package console

import (
	"context"
	"net/http"
	"net/url"

	"github.com/eilbote/eilbote/internal/admin"
	"github.com/eilbote/eilbote/message"
)

// mostRemoved bounds one step of a replay or a drop, so that the page can show progress and stop.
const mostRemoved = 5000

// The headers of the answer to such a step.
const (
	nextHeader  = "Eilbote-Next"  // the cursor to go on from; absent after the last step
	stuckHeader = "Eilbote-Stuck" // why some messages could not be replayed, percent-encoded
)

// A removalStep is one step of a replay or a drop.
type removalStep struct {
	selection
	Cursor  string       `json:"cursor,omitempty"`
	Counted admin.Cursor `json:"counted,omitempty"` // that of a deadCount, whose messages are the only ones to take
}

// A remover is the admin's ReplayFound or DropFound.
type remover func(context.Context, message.Destination, admin.Search, func(int64)) (admin.Removed, error)

func (s *server) removeStep(remove remover) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		change(s, func(ctx context.Context, m mailbox, step removalStep) (int64, error) {
			if err := step.check(m); err != nil {
				return 0, err
			}
			search, err := newSearch(step.Selector, step.Cursor, mostRemoved)
			if err != nil {
				return 0, err
			}
			search.Within, search.DeadOnly = step.Counted, step.Counted != ""
			// A step is short. It runs to its end if the page is closed, so that the log has its true count.
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), readTime)
			defer cancel()
			removed, err := remove(ctx, m.destination(), search, nil)
			if !removed.Done {
				w.Header().Set(nextHeader, string(removed.Cursor))
			}
			if removed.Stuck != nil {
				w.Header().Set(stuckHeader, url.PathEscape(removed.Stuck.Error()))
			}
			return removed.Count, searchError(err)
		})(w, r)
	}
}
