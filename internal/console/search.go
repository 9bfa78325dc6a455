package console

import (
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
	"github.com/eilbote/eilbote/internal/doctor"
)

// A listing is one step of a search.
type listing struct {
	Messages []messageView `json:"messages"`
	Read     int           `json:"read"`
	Next     *bookmark     `json:"next"` // nil at the end
}

// A bookmark is what the query of the next step gains.
type bookmark struct {
	In     string       `json:"in"` // the sortKey of a mailbox
	Cursor admin.Cursor `json:"cursor"`
}

func sortKey(m mailbox) string { return m.Broker + " " + m.Name + " " + m.Subscription }

// messages searches one mailbox, or all, by selector.
func (s *server) messages(ctx context.Context, query url.Values) (listing, error) {
	found := listing{Messages: []messageView{}}
	search, err := newSearch(query.Get("selector"), "", pageSize)
	if err != nil {
		return found, err
	}
	mailboxes, err := s.searched(ctx, query)
	if err != nil {
		return found, err
	}
	for _, m := range mailboxes {
		search.From, search.Limit = "", pageSize-len(found.Messages)
		if sortKey(m) == query.Get("in") {
			search.From = admin.Cursor(query.Get("cursor"))
		}
		if search.Limit <= 0 || (found.Read > 0 && time.Now().After(search.Until)) {
			found.Next = &bookmark{In: sortKey(m)}
			break
		}
		step, err := s.client.Search(ctx, m.destination(), m.Subscription, search, func(stored *admin.Stored) {
			found.Messages = append(found.Messages, viewMessage(m, stored))
		})
		if errors.Is(err, broker.ErrNotFound) {
			continue // a subscription may end meanwhile
		} else if err != nil {
			return found, err
		}
		found.Read += step.Read
		if !step.Done {
			found.Next = &bookmark{sortKey(m), step.Cursor}
			break
		}
	}
	return found, nil
}

// quote makes a selector's string literal.
func quote(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

// searched returns the mailbox that a query names, or else all that hold messages and
// that earlier steps have not finished.
func (s *server) searched(ctx context.Context, query url.Values) ([]mailbox, error) {
	if query.Get("name") != "" {
		m, err := s.mailbox(ctx, query)
		return []mailbox{m}, err
	}
	statuses, err := s.client.Statuses(ctx)
	var all []mailbox
	for _, status := range statuses {
		for _, r := range status.Mailboxes {
			m := mailboxOf(status, r.Subscription)
			if doctor.Held(r) > 0 && sortKey(m) >= query.Get("in") {
				all = append(all, m)
			}
		}
	}
	slices.SortFunc(all, func(a, b mailbox) int { return strings.Compare(sortKey(a), sortKey(b)) })
	return all, err
}

// download sends a whole body in a way that no browser renders.
func (s *server) download(w http.ResponseWriter, r *http.Request) {
	stored, err := s.findAgain(r.Context(), r.URL.Query())
	if err != nil {
		fail(w, err)
		return
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Disposition", `attachment; filename="`+fileName(stored)+`"`)
	w.Header().Set("Content-Length", strconv.Itoa(len(stored.Body)))
	_, _ = w.Write(stored.Body) // fails only if the browser has gone
}

// findAgain looks for a listed message where it was. If it has moved, it reads the whole mailbox.
func (s *server) findAgain(ctx context.Context, query url.Values) (*admin.Stored, error) {
	m, err := s.mailbox(ctx, query)
	if err != nil {
		return nil, err
	}
	var found *admin.Stored
	key, near := query.Get("key"), admin.Search{From: admin.Cursor(query.Get("cursor")), Limit: 1}
	_, err = s.client.Search(ctx, m.destination(), m.Subscription, near, func(stored *admin.Stored) {
		if keyOf(stored) == key {
			found = stored
		}
	})
	if err != nil || found != nil {
		return found, err
	}
	for stored, err := range s.client.Browse(ctx, m.destination(), m.Subscription, "", true) {
		if err != nil || keyOf(stored) == key {
			return stored, err
		}
	}
	return nil, refusal{http.StatusNotFound, fmt.Errorf("the message is no longer in %s: search for it again", m.Name)}
}
