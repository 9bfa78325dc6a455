package console

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/internal/admin"
	"github.com/eilbote/eilbote/message"
)

const (
	mostScanned = 50_000 // messages of one mailbox
	scanTime    = 5 * time.Second
	pageSize    = 50
	mostListed  = 200
)

// scan calls visit with the messages of a mailbox, in any state, until visit returns
// false. It reports whether the deadline or mostScanned ended the scan early.
func (s *server) scan(ctx context.Context, m mailbox, until time.Time, visit func(*admin.Stored) bool) (partial bool, err error) {
	var scanned int
	for stored, err := range s.client.Browse(ctx, m.destination(), m.Subscription, "", true) {
		if err != nil {
			return false, err
		}
		scanned++
		if scanned > mostScanned || (scanned > pageSize && time.Now().After(until)) {
			return true, nil
		}
		if !visit(stored) {
			break
		}
	}
	return false, nil
}

// A listing is the answer to a search.
type listing struct {
	Messages []messageView `json:"messages"`
	Scanned  int           `json:"scanned"`
	More     bool          `json:"more"`    // matches were left out
	Partial  []mailbox     `json:"partial"` // not searched to their end
}

// messages searches one mailbox, or all, by selector or by ID.
func (s *server) messages(ctx context.Context, query url.Values) (listing, error) {
	found := listing{Messages: []messageView{}, Partial: []mailbox{}}
	selector, err := parseSearch(query)
	if err != nil {
		return found, err
	}
	limit, err := strconv.Atoi(cmp.Or(query.Get("limit"), strconv.Itoa(pageSize)))
	if err != nil || limit < 1 || limit > mostListed {
		return found, badInput(fmt.Errorf("the limit is %.20q: give 1 to %d", query.Get("limit"), mostListed))
	}
	mailboxes, err := s.searched(ctx, query)
	if err != nil {
		return found, err
	}
	end := time.Now().Add(scanTime)
	for i, m := range mailboxes {
		share := time.Until(end) / time.Duration(len(mailboxes)-i)
		partial, err := s.scan(ctx, m, time.Now().Add(share), func(stored *admin.Stored) bool {
			found.Scanned++
			if selector.Matches(stored.Message) {
				found.More = len(found.Messages) == limit
				if !found.More {
					found.Messages = append(found.Messages, viewMessage(m, stored))
				}
			}
			return !found.More
		})
		if err != nil && !errors.Is(err, broker.ErrNotFound) { // a subscription may end meanwhile
			return found, err
		}
		if partial {
			found.Partial = append(found.Partial, m)
		}
		if found.More {
			break
		}
	}
	return found, nil
}

// parseSearch reads a query's ID, which may be a message's own, its correlation
// ID or that of a dead copy, or else its selector.
func parseSearch(query url.Values) (*message.Selector, error) {
	expression := query.Get("selector")
	if id := strings.TrimSpace(query.Get("id")); id != "" {
		expression = fmt.Sprintf("JMSMessageID = %s OR JMSCorrelationID = %[1]s OR %s = %[1]s", quote(id), message.DeadID)
	}
	selector, err := message.ParseSelector(expression)
	if err != nil {
		return nil, badInput(err)
	}
	return selector, nil
}

// quote makes a selector's string literal.
func quote(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

// searched returns the mailbox that a query names, or else all that hold messages.
// The smallest come first, and leave their unused time to the largest.
func (s *server) searched(ctx context.Context, query url.Values) ([]mailbox, error) {
	if query.Get("name") != "" {
		m, err := s.mailbox(ctx, query)
		return []mailbox{m}, err
	}
	statuses, err := s.client.Statuses(ctx)
	var all []mailbox
	depths := map[mailbox]int64{}
	for _, status := range statuses {
		for _, r := range status.Mailboxes {
			m := mailboxOf(status, r.Subscription)
			depths[m] = r.Ready + r.Leased + r.Scheduled + r.Behind
			if depths[m] > 0 {
				all = append(all, m)
			}
		}
	}
	slices.SortStableFunc(all, func(a, b mailbox) int { return cmp.Compare(depths[a], depths[b]) })
	return all, err
}

// download sends a whole body in a way that no browser renders.
func (s *server) download(w http.ResponseWriter, r *http.Request) {
	stored, err := s.find(r.Context(), r.URL.Query())
	if err != nil {
		fail(w, err)
		return
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Disposition", `attachment; filename="`+fileName(stored)+`"`)
	w.Header().Set("Content-Length", strconv.Itoa(len(stored.Body)))
	_, _ = w.Write(stored.Body) // fails only if the browser has gone
}

func (s *server) find(ctx context.Context, query url.Values) (found *admin.Stored, err error) {
	m, err := s.mailbox(ctx, query)
	if err != nil {
		return nil, err
	}
	key := query.Get("key")
	partial, err := s.scan(ctx, m, time.Now().Add(readTime), func(stored *admin.Stored) bool {
		if keyOf(stored) == key {
			found = stored
		}
		return found == nil
	})
	switch {
	case err != nil || found != nil:
		return found, err
	case partial:
		err = fmt.Errorf("the message is not among the first of %s: look further with eilbote browse", m.Name)
	default:
		err = fmt.Errorf("the message is no longer in %s: search for it again", m.Name)
	}
	return nil, refusal{http.StatusNotFound, err}
}

func (s *server) messageRoutes(api *http.ServeMux) {
	api.Handle("GET /api/messages", read(s.messages))
	api.Handle("GET /api/dead", read(s.dead))
	api.HandleFunc("GET /api/body", s.download)
	api.Handle("POST /api/replay", change(s, s.replay))
	api.Handle("POST /api/drop", change(s, s.drop))
}
