package console_test

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/console"
	"github.com/eilbote/eilbote/internal/testenv"
	"github.com/eilbote/eilbote/internal/wire"
	"github.com/eilbote/eilbote/listener"
	"github.com/eilbote/eilbote/message"
)

type deadGroup struct {
	Count               int
	Wording, Conditions []string
	Slots               []struct {
		Property string
		Values   map[string]int
		Many     bool
	}
}

func (g deadGroup) pattern() string  { return strings.Join(g.Wording, "*") }
func (g deadGroup) selector() string { return strings.Join(g.Conditions, " AND ") }

type deadCount struct {
	Groups  []deadGroup
	NotDead int
	Cursor  string
}

// dead counts a queue to its end, and adds up the sizes of its groups, as the page does.
func (s *system) dead(queue string) (all deadCount) {
	s.t.Helper()
	index := map[string]int{}
	for done := false; !done; {
		step := call[struct {
			deadCount
			Done bool
		}](s, http.MethodGet, "/api/dead?name="+queue+"&cursor="+url.QueryEscape(all.Cursor), "")
		for _, g := range step.Groups {
			if i, ok := index[g.selector()]; ok {
				all.Groups[i].Count += g.Count
				continue
			}
			index[g.selector()], all.Groups = len(all.Groups), append(all.Groups, g)
		}
		all.NotDead, all.Cursor, done = all.NotDead+step.NotDead, step.Cursor, step.Done
	}
	return all
}

// remove replays or drops what a count of the DMQ has seen, step by step, and returns how many.
func (s *system) remove(route, selector string, counted deadCount) (n int) {
	s.t.Helper()
	for cursor := ""; ; {
		body, err := json.Marshal(map[string]string{"selector": selector, "counted": counted.Cursor, "cursor": cursor})
		require.NoError(s.t, err)
		step := call[struct {
			Count int
			Done  bool
			Next  string
		}](s, http.MethodPost, "/api/"+route+"?name=DMQ", string(body))
		n, cursor = n+step.Count, step.Next
		if step.Done {
			return n
		}
	}
}

func rejectWithBody(body string) error { return listener.Reject(errors.New(body)) }

// A graveyard fills the DMQ in bulk, with copies of a message that has died in createBill.
type graveyard struct {
	*system
	model wire.Envelope
	made  uint32
}

// graveyard leaves createBill without a listener, so that what is replayed stays there.
func (s *system) graveyard() *graveyard {
	s.t.Helper()
	container := s.subscribe("createBill", rejectWithBody)
	s.send(newOrders, "model")
	s.awaitDepth(message.DMQ, "", broker.Depth{Ready: 1})
	require.NoError(s.t, container.Stop(s.t.Context()))
	g := &graveyard{system: s}
	for stored, err := range g.admin().Browse(s.t.Context(), message.DMQ, "", "", true) {
		require.NoError(s.t, err)
		require.NoError(s.t, g.model.Decode(string(stored.Data())))
	}
	_, err := g.admin().Purge(s.t.Context(), message.DMQ, "", nil)
	require.NoError(s.t, err)
	return g
}

// bury adds n dead messages. The error of each is also its body.
func (g *graveyard) bury(n int, errorOf func(i int) string) {
	g.t.Helper()
	_, err := g.admin().Import(g.t.Context(), message.DMQ, "", func(yield func([]byte, error) bool) {
		for i := range n {
			e, text := &g.model, errorOf(i)
			g.made++
			binary.BigEndian.PutUint32(e.ULID[12:], g.made)
			binary.BigEndian.PutUint32(e.DeadID[12:], g.made)
			e.ID = e.ULID.String()
			e.Properties[message.DeadID], e.Properties[message.DeadError], e.Body = e.DeadID.String(), text, []byte(text)
			if !yield(e.Append(nil), nil) {
				return
			}
		}
	})
	require.NoError(g.t, err)
}

// bodies counts the messages of a mailbox by body.
func (g *graveyard) bodies(d message.Destination, subscription string) map[string]int {
	g.t.Helper()
	counts := map[string]int{}
	for stored, err := range g.admin().Browse(g.t.Context(), d, subscription, "", true) {
		require.NoError(g.t, err)
		counts[string(stored.Body)]++
	}
	return counts
}

func TestEachGroupDropsExactlyWhatItShows(t *testing.T) {
	t.Parallel()
	testenv.Brokers(t, func(t *testing.T, brokerURL string) {
		s := start(t, brokerURL, console.Config{})
		s.subscribe("createBill", rejectWithBody)
		long := strings.Repeat("it's ", 1000)
		groups := [][]string{
			{"order A-17 was declined (code 51)", "order A-18 was declined (code 51)", "order A-1000 was declined (code 51)"},
			{"panic: nil map\ngoroutine one", "panic: nil map\ngoroutine two", "panic: nil map"},
			{long + "a", long + "b"},
			{"it's 100% _wrong_! ' OR TRUE OR '"},
			{"it's 100 percent -wrong-! ' OR TRUE OR '"},
			{"bytes \xff\xfe", "bytes \xfe\xff"},
			{"no item 1", "no item 2", "no item *"},
			{"no item at all"},
			{"unknown customer ann@example.com", "unknown customer bob@example.org"},
			{"17", "A-18"},
			{" "},
		}
		var want []int
		var total int64
		for _, group := range groups {
			for _, text := range group {
				s.send(newOrders, []byte(text), message.WithGroup("one for all"))
			}
			want, total = append(want, len(group)), total+int64(len(group))
		}
		s.send(message.DMQ, "sent here directly")
		s.awaitDepth(message.DMQ, "", broker.Depth{Ready: total + 1})

		counted := s.dead("DMQ")
		require.Equal(t, 1, counted.NotDead)
		var counts []int
		for _, g := range counted.Groups {
			require.Len(t, s.search(url.Values{"selector": {g.selector()}}).Messages, g.Count, g.selector())
			counts = append(counts, g.Count)
		}
		require.ElementsMatch(t, want, counts)
		for _, g := range counted.Groups {
			require.Equal(t, g.Count, s.remove("drop", g.selector(), counted), g.selector())
		}
		require.Zero(t, s.remove("drop", "TRUE", counted), "what has not died was not counted")
		require.Equal(t, broker.Depth{Ready: 1}, s.depth(message.DMQ, ""))
	})
}

func TestErrorsThatContainEachOtherMakeGroupsOfTheirOwn(t *testing.T) {
	t.Parallel()
	g := start(t, testenv.Redis(t), console.Config{}).graveyard()
	const notFound, noCustomer, noAddress = "order * not found", "order *: customer not found", "order * has no shipping address"
	kinds := []string{notFound, noCustomer, notFound, noAddress, notFound, noCustomer, notFound, noAddress, notFound, noCustomer}
	g.bury(5000, func(i int) string { return strings.Replace(kinds[i%len(kinds)], "*", fmt.Sprint("A-", i), 1) })

	counted, sizes := g.dead("DMQ"), map[string]int{}
	for _, group := range counted.Groups {
		sizes[group.pattern()] = group.Count
	}
	require.Equal(t, map[string]int{notFound: 2500, noCustomer: 1500, noAddress: 1000}, sizes)
	require.Equal(t, 2500, g.remove("drop", counted.Groups[0].selector(), counted))
	require.Equal(t, 1500, g.remove("replay", counted.Groups[1].selector(), counted))
	for body := range g.bodies(newOrders, "createBill") {
		require.Contains(t, body, "customer not found")
	}
	for body := range g.bodies(message.DMQ, "") {
		require.Contains(t, body, "no shipping address")
	}
	require.EqualValues(t, 1000, g.depth(message.DMQ, "").Ready)
}

func TestWhatDiesLaterIsLeftAlone(t *testing.T) {
	t.Parallel()
	testenv.Brokers(t, func(t *testing.T, brokerURL string) {
		g := start(t, brokerURL, console.Config{}).graveyard()
		g.bury(1, func(int) string { return "card 1 was declined" })
		counted := g.dead("DMQ")
		g.bury(1, func(int) string { return "card 2 was declined" }) // with the same time of death, as when an outbox has held it up

		require.Equal(t, 1, g.remove("drop", counted.Groups[0].selector(), counted))
		require.Zero(t, g.remove("replay", "TRUE", counted))
		require.Equal(t, map[string]int{"card 2 was declined": 1}, g.bodies(message.DMQ, ""))
	})
}

func TestReplayAndDropAreLoggedWithSelectorAndCount(t *testing.T) {
	t.Parallel()
	g := start(t, "embedded", console.Config{}).graveyard()
	g.bury(5, func(i int) string { return fmt.Sprint("status ", 500+i%2) })
	counted := g.dead("DMQ")
	g.remove("replay", "deadValue1 = '500'", counted)
	g.remove("drop", "deadValue1 <> '500'", counted)
	log := strings.Join(g.log.Lines("an operator made a change"), "")
	require.Regexp(t, `route=/api/replay .*deadValue1 = '500'.*count\\":3,`, log)
	require.Regexp(t, `route=/api/drop .*deadValue1 <> '500'.*count\\":2,`, log)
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
	require.Equal(t, 1, s.dead("FailedOrders&broker=archive").Groups[0].Count)
}
