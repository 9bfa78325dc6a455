package admin_test

import (
	"context"
	"crypto/rand"
	"log/slog"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/internal/admin"
	"github.com/eilbote/eilbote/internal/embedded"
	"github.com/eilbote/eilbote/message"
)

// steps runs a search to its end, and returns the bodies that each step found, and the last cursor.
func (s site) steps(d message.Destination, search admin.Search) (found [][]string, end admin.Cursor) {
	s.t.Helper()
	for {
		var bodies []string
		step, err := s.Search(s.t.Context(), d, "", search, func(m *admin.Stored) { bodies = append(bodies, string(m.Body)) })
		require.NoError(s.t, err)
		found, search.From = append(found, bodies), step.Cursor
		if step.Done {
			return found, step.Cursor
		}
		require.Less(s.t, len(found), 1000, "the search does not advance")
	}
}

func (s site) searchAll(d message.Destination, search admin.Search) (all []string) {
	s.t.Helper()
	found, _ := s.steps(d, search)
	for _, bodies := range found {
		all = append(all, bodies...)
	}
	return all
}

// spread fills Orders in several partitions, lanes and states, and returns the bodies.
func (s site) spread(prefix string, n int) (bodies []string) {
	s.t.Helper()
	for i := range n {
		body := prefix + strconv.Itoa(i)
		kinds := []message.Option{message.WithPriority(i % 10), message.WithDelay(time.Hour), message.WithGroup(strconv.Itoa(i % 4))}
		s.send(orders, body, kinds[i%len(kinds)])
		bodies = append(bodies, body)
	}
	return bodies
}

func openPartitioned(t *testing.T) site {
	t.Helper()
	client, err := broker.Open(t.Context(), broker.Config{
		URL: embedded.URL, Namespace: rand.Text(), Logger: slog.New(slog.DiscardHandler),
		Destinations: map[string]broker.DestinationConfig{"Orders": {Partitions: 3}},
	})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, client.Close(context.WithoutCancel(t.Context()))) })
	return site{Admin: (*admin.Admin)(client), t: t, client: client}
}

func TestASearchGoesOnFromWhereItStopped(t *testing.T) {
	t.Parallel()
	s := openPartitioned(t)
	want := s.spread("m", 30)
	for name, search := range map[string]admin.Search{"whole": {}, "by count": {Limit: 1}, "by time": {Until: time.Now()}} {
		require.ElementsMatch(t, want, s.searchAll(orders, search), name)
		found, _ := s.steps(orders, search)
		require.Equal(t, name != "whole", len(found) > 3, name)
	}
}

func TestALimitEndsAStepOnlyIfMoreMatch(t *testing.T) {
	t.Parallel()
	s := open(t)
	for _, body := range []string{"a", "b", "c", "d"} {
		s.send(orders, body)
	}
	found, _ := s.steps(orders, admin.Search{Limit: 2})
	require.Equal(t, [][]string{{"a", "b"}, {"c", "d"}}, found)
}

func TestWithinLeavesOutWhatCameLater(t *testing.T) {
	t.Parallel()
	s := openPartitioned(t)
	counted := s.spread("early", 12)
	_, end := s.steps(orders, admin.Search{Limit: 5})
	later := s.spread("late", 30)
	require.ElementsMatch(t, counted, s.searchAll(orders, admin.Search{Within: end, Limit: 2}))

	removed, err := s.DropFound(t.Context(), orders, admin.Search{Within: end}, nil)
	require.NoError(t, err)
	require.EqualValues(t, len(counted), removed.Count)
	require.ElementsMatch(t, later, s.searchAll(orders, admin.Search{}))
}

func TestAMessageIsFoundAgainFromItsCursor(t *testing.T) {
	t.Parallel()
	s := openPartitioned(t)
	s.spread("m", 12)
	for m, err := range s.Browse(t.Context(), orders, "", "", true) {
		require.NoError(t, err)
		var again []string
		_, err = s.Search(t.Context(), orders, "", admin.Search{From: m.Cursor(), Limit: 1}, func(m *admin.Stored) { again = append(again, m.ID) })
		require.NoError(t, err)
		require.Contains(t, again, m.ID)
	}
}

func TestADamagedCursorIsRefused(t *testing.T) {
	t.Parallel()
	s := open(t)
	for _, search := range []admin.Search{{From: "next"}, {From: "0.4.+"}, {Within: "0.4.1-0_"}} {
		_, err := s.Search(t.Context(), orders, "", search, func(*admin.Stored) {})
		require.ErrorIs(t, err, admin.ErrBadCursor)
	}
}
