package console_test

import (
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/console"
	"github.com/eilbote/eilbote/internal/testenv"
	"github.com/eilbote/eilbote/listener"
	"github.com/eilbote/eilbote/message"
)

type deadReport struct {
	Groups []struct {
		Count    int
		Error    []string
		Selector string
	}
	Count, NotDead int
	Selector       string
	Partial        bool
}

func (s *system) dead(queue string) deadReport {
	s.t.Helper()
	return call[deadReport](s, http.MethodGet, "/api/dead?name="+queue, "")
}

// remove replays or drops from the DMQ, and returns how many.
func (s *system) remove(route, selector string) int {
	s.t.Helper()
	body, err := json.Marshal(map[string]string{"selector": selector})
	require.NoError(s.t, err)
	return call[struct{ Count int }](s, http.MethodPost, "/api/"+route+"?name=DMQ", string(body)).Count
}

func rejectWithBody(body string) error { return listener.Reject(errors.New(body)) }

func TestEachGroupDropsExactlyWhatItShows(t *testing.T) {
	t.Parallel()
	testenv.Brokers(t, func(t *testing.T, url string) {
		s := start(t, url, console.Config{})
		s.subscribe("createBill", rejectWithBody)
		quotes := strings.Repeat("'", 5000)
		groups := [][]string{
			{"order A-17 was declined (code 51)", "order A-18 was declined (code 51)", "order A-1000 was declined (code 51)"},
			{"panic: nil map\ngoroutine one", "panic: nil map\ngoroutine two"},
			{"panic: nil map"},
			{quotes + "a", quotes + "b"},
			{"it's 100% _wrong_! ' OR TRUE OR '"},
			{"it's 100 percent -wrong-! ' OR TRUE OR '"},
			{"bytes \xff\xfe", "bytes \xfe\xff"},
			// A pattern for the first two would take the third along, so each stands alone.
			{"no item 1"},
			{"no item 2"},
			{"no item at all"},
		}
		var want []int
		var total int64
		for _, group := range groups {
			for _, text := range group {
				s.send(newOrders, []byte(text))
			}
			want, total = append(want, len(group)), total+int64(len(group))
		}
		s.send(message.DMQ, "sent here directly")
		s.awaitDepth(message.DMQ, "", broker.Depth{Ready: total + 1})

		report := s.dead("DMQ")
		require.Equal(t, 1, report.NotDead)
		require.Contains(t, strings.Join(report.Groups[0].Error, "*"), "order * was declined (code 51)")
		var counts []int
		for _, g := range report.Groups {
			require.Len(t, s.search(map[string][]string{"selector": {g.Selector}}).Messages, g.Count, g.Selector)
			counts = append(counts, g.Count)
		}
		require.ElementsMatch(t, want, counts)
		for _, g := range report.Groups {
			require.Equal(t, g.Count, s.remove("drop", g.Selector), g.Selector)
		}
		require.Equal(t, broker.Depth{Ready: 1}, s.depth(message.DMQ, ""))
	})
}

func TestWhatDiesLaterIsLeftAlone(t *testing.T) {
	t.Parallel()
	testenv.Brokers(t, func(t *testing.T, url string) {
		s := start(t, url, console.Config{})
		s.subscribe("createBill", rejectWithBody)
		s.send(newOrders, "declined")
		s.awaitDepth(message.DMQ, "", broker.Depth{Ready: 1})
		seen := s.dead("DMQ")

		later := s.send(newOrders, "declined", message.WithDelay(50*time.Millisecond))
		s.awaitDepth(message.DMQ, "", broker.Depth{Ready: 2})
		require.Equal(t, 1, s.remove("drop", seen.Groups[0].Selector))
		require.Zero(t, s.remove("drop", seen.Selector))
		require.Equal(t, []string{later.ID}, s.search(nil).ids())
	})
}

func TestADeadQueueOfItsOwnOnAnotherBroker(t *testing.T) {
	t.Parallel()
	s := startWith(t, broker.Config{
		URL:     "embedded",
		Brokers: map[string]broker.Connection{"archive": {URL: testenv.Redis(t)}},
		Destinations: map[string]broker.DestinationConfig{
			"NewOrders": {DeadQueue: "Failed"},
			"Failed":    {Broker: "archive", Name: "FailedOrders"},
		},
	}, console.Config{})
	s.subscribe("createBill", rejectWithBody)
	s.send(newOrders, "declined")
	s.awaitDepth(message.Queue("Failed"), "", broker.Depth{Ready: 1})

	type destination struct {
		Broker, Name string
		HoldsDead    bool
	}
	state := call[struct{ Destinations []destination }](s, http.MethodGet, "/api/state", "")
	require.Contains(t, state.Destinations, destination{"archive", "FailedOrders", true})
	require.Contains(t, state.Destinations, destination{"default", "NewOrders", false})
	require.Equal(t, 1, s.dead("FailedOrders&broker=archive").Count)
}
