package console

import (
	"fmt"
	"net/url"
	"strconv"
	"time"

	"github.com/eilbote/eilbote/internal/admin"
	"github.com/eilbote/eilbote/message"
)

const (
	// pageSize is how many messages, timers, groups or instances the page asks for at once.
	pageSize = 50

	// The page searches, counts, replays and drops in steps of about stepTime. Each answer has a cursor,
	// which the page hands back, so no size of queue is too large and the server remembers nothing.
	stepTime = time.Second
)

// newSearch returns a step that starts now.
func newSearch(expression, cursor string, limit int) (admin.Search, error) {
	selector, err := message.ParseSelector(expression)
	if err != nil {
		return admin.Search{}, badInput(err)
	}
	return admin.Search{Selector: selector, From: admin.Cursor(cursor), Limit: limit, Until: time.Now().Add(stepTime)}, nil
}

// A rowPage is one page of a list.
type rowPage[Row any] struct {
	Rows []Row `json:"rows"`
	Skip int   `json:"skip"` // how many rows come before these
	Size int   `json:"size"` // of a full page
	More bool  `json:"more"`
}

// rowPageOf returns the rows after the first skip, given at least one more than fit if there are more.
func rowPageOf[Item, Row any](all []Item, skip, size int, describe func(Item) Row) rowPage[Row] {
	page := rowPage[Row]{Rows: []Row{}, Skip: skip, Size: size, More: len(all) > skip+size}
	for _, item := range all[min(skip, len(all)):min(skip+size, len(all))] {
		page.Rows = append(page.Rows, describe(item))
	}
	return page
}

// wholeNumber reads a parameter that is 0 if it is absent.
func wholeNumber(query url.Values, name string) (int, error) {
	if query.Get(name) == "" {
		return 0, nil
	}
	n, err := strconv.ParseUint(query.Get(name), 10, 30)
	if err != nil {
		return 0, badInput(fmt.Errorf("%s is %.100q: give a whole number up to a billion", name, query.Get(name)))
	}
	return int(n), nil
}
