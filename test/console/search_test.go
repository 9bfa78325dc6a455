package console_test

import (
	"bytes"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/eilbote/eilbote/console"
	"github.com/eilbote/eilbote/internal/testenv"
	"github.com/eilbote/eilbote/message"
)

type listing struct {
	Messages []struct {
		Mailbox                struct{ Name string }
		Key, Cursor, ID, State string
		Properties             []struct{ Name, Value string }
		Body                   struct {
			Text        string
			Size        int
			Binary, Cut bool
		}
	}
	Read int
	Next *struct{ In, Cursor string }
}

func (l listing) ids() (ids []string) {
	for _, m := range l.Messages {
		ids = append(ids, m.ID)
	}
	return ids
}

// search goes on to the end, as the page does when asked for more.
func (s *system) search(query url.Values) (all listing) {
	s.t.Helper()
	for resume := ""; ; {
		step := call[listing](s, http.MethodGet, "/api/messages?"+query.Encode()+resume, "")
		all.Messages, all.Read = append(all.Messages, step.Messages...), all.Read+step.Read
		if step.Next == nil {
			return all
		}
		resume = "&" + url.Values{"in": {step.Next.In}, "cursor": {step.Next.Cursor}}.Encode()
	}
}

func TestSearch(t *testing.T) {
	t.Parallel()
	testenv.Brokers(t, func(t *testing.T, brokerURL string) {
		s := start(t, brokerURL, console.Config{})
		const awkward = "O'Neil' OR TRUE OR x = '"
		first := s.send(readyToShip, "first", message.WithProperty("n", int64(math.MaxInt64)))
		later := s.send(readyToShip, "later", message.WithDelay(time.Hour), message.WithCorrelationID(awkward))
		label := s.send(message.Queue("ShippingDocuments"), "label", message.WithCorrelationID(first.ID))

		require.ElementsMatch(t, []string{first.ID, later.ID, label.ID}, s.search(nil).ids())
		require.Equal(t, []string{label.ID}, s.search(url.Values{"selector": {"JMSCorrelationID = '" + first.ID + "'"}}).ids())

		found := call[listing](s, http.MethodGet, "/api/find/messages?name=ReadyToShip&q="+url.QueryEscape(awkward), "")
		require.Equal(t, []string{later.ID}, found.ids())
		require.Equal(t, "scheduled", found.Messages[0].State)

		found = s.search(url.Values{"name": {"ReadyToShip"}, "selector": {"n > 0"}})
		require.Equal(t, []string{first.ID}, found.ids())
		require.Equal(t, "9223372036854775807", found.Messages[0].Properties[0].Value)
	})
}

func TestBodiesAreCutAndDownloadedWhole(t *testing.T) {
	t.Parallel()
	testenv.Brokers(t, func(t *testing.T, brokerURL string) {
		s := start(t, brokerURL, console.Config{})
		for name, c := range map[string]struct {
			body        []byte
			binary, cut bool
			starts      string
		}{
			"HTML":        {[]byte("<h1>Hello</h1>"), false, false, "<h1>Hello</h1>"},
			"JSON":        {[]byte(`{"n":12345678901234567890}`), false, false, "{\n  \"n\": 12345678901234567890\n}"},
			"deep JSON":   {[]byte(strings.Repeat("[", 4000) + strings.Repeat("]", 4000)), false, false, "[[[["},
			"huge text":   {bytes.Repeat([]byte("€"), 1<<16), false, true, "€€€"},
			"huge binary": {bytes.Repeat([]byte{0xff, 0}, 1<<16), true, true, "00000000  ff 00 ff 00"},
		} {
			m := s.search(url.Values{"selector": {"JMSMessageID = '" + s.send(readyToShip, c.body).ID + "'"}}).Messages[0]
			require.Equal(t, []bool{c.binary, c.cut}, []bool{m.Body.Binary, m.Body.Cut}, name)
			require.True(t, strings.HasPrefix(m.Body.Text, c.starts), name)
			require.LessOrEqual(t, len(m.Body.Text), 8<<10, name)
			require.NotContains(t, m.Body.Text, "\uFFFD", name)

			w := serve(s.http, local(http.MethodGet, "/api/body?name=ReadyToShip&key="+m.Key, ""))
			require.True(t, bytes.Equal(c.body, w.Body.Bytes()), name)
			require.Equal(t, "application/octet-stream", w.Header().Get("Content-Type"))
			require.Equal(t, `attachment; filename="message-`+m.ID+`.bin"`, w.Header().Get("Content-Disposition"))
			require.Equal(t, "nosniff", w.Header().Get("X-Content-Type-Options"))
		}
	})
}

// fill sends n small messages in bulk.
func (s *system) fill(to message.Destination, n int) {
	s.t.Helper()
	small, err := message.New("small")
	require.NoError(s.t, err)
	_, err = s.client.SendAll(s.t.Context(), to, slices.Values(slices.Repeat([]*message.Message{small}, n)))
	require.NoError(s.t, err)
}

func TestASearchOfAllQueuesListsEachMessageOnce(t *testing.T) {
	t.Parallel()
	testenv.Brokers(t, func(t *testing.T, brokerURL string) {
		s := start(t, brokerURL, console.Config{})
		for name, n := range map[string]int{"A": 50, "B": 70, "B2": 1} {
			s.fill(message.Queue(name), n)
		}
		require.LessOrEqual(t, len(call[listing](s, http.MethodGet, "/api/messages", "").Messages), 50)
		ids := s.search(nil).ids()
		require.Len(t, ids, 121)
		require.Len(t, slices.Compact(slices.Sorted(slices.Values(ids))), 121)
	})
}

func TestALargeMessageAmongManyIsFoundAndDownloadedWhole(t *testing.T) {
	testenv.Slow(t, testenv.Volume)
	t.Parallel()
	s := start(t, testenv.Redis(t), console.Config{})
	body := bytes.Repeat([]byte("0123456789"), 800_000)
	s.fill(readyToShip, 50_000)
	large := s.send(readyToShip, body, message.WithType("wanted"))

	found := s.search(url.Values{"selector": {"JMSType = 'wanted'"}})
	require.Equal(t, []string{large.ID}, found.ids())
	require.Equal(t, 50_001, found.Read)
	where := url.Values{"name": {"ReadyToShip"}, "key": {found.Messages[0].Key}, "cursor": {found.Messages[0].Cursor}}
	w := serve(s.http, local(http.MethodGet, "/api/body?"+where.Encode(), ""))
	require.True(t, bytes.Equal(body, w.Body.Bytes()), "the download has %d bytes", w.Body.Len())
}

func TestAMessageThatIsNotWhereItWasListedIsStillDownloaded(t *testing.T) {
	t.Parallel()
	s := start(t, "embedded", console.Config{})
	s.send(readyToShip, "first")
	s.send(readyToShip, "second")
	listed := s.search(nil).Messages
	where := url.Values{"name": {"ReadyToShip"}, "key": {listed[0].Key}, "cursor": {listed[1].Cursor}}
	require.Equal(t, "first", serve(s.http, local(http.MethodGet, "/api/body?"+where.Encode(), "")).Body.String())
}

func TestBadRequestsNameTheirCause(t *testing.T) {
	t.Parallel()
	s := start(t, "embedded", console.Config{})
	s.send(readyToShip, "parcel")
	s.subscribe("createBill", func(string) error { return nil })
	for _, c := range []struct {
		target, body string
		status       int
		cause        string
	}{
		{"messages?selector=total+%3E", "", 400, "position"},
		{"messages?in=default+ReadyToShip+&cursor=x", "", 400, "cursor is damaged"},
		{"dead?name=ReadyToShip&selector=total+%3E", "", 400, "position"},
		{"dead?name=ReadyToShip&cursor=x", "", 400, "cursor is damaged"},
		{"drop?name=ReadyToShip", `{"selector": "TRUE", "counted": "x"}`, 400, "cursor is damaged"},
		{"messages?name=a%7Bb", "", 400, "use letters"},
		{"messages?name=Missing", "", 404, "no such destination"},
		{"messages?name=NewOrders&subscription=missing", "", 404, "has no subscription"},
		{"body?name=ReadyToShip&key=gone", "", 404, "no longer in ReadyToShip"},
		{"pause?name=Missing", `{"paused": true}`, 404, "no such destination"},
		{"pause?name=ReadyToShip", `{"pause": true}`, 400, "unknown field"},
		{"drop?name=ReadyToShip", `{}`, 400, "selector is blank"},
		{"drop?name=ReadyToShip", `{"selector": "a ="}`, 400, "position"},
		{"drop?name=ReadyToShip", `{"selector": "` + strings.Repeat(" ", 1<<20) + `TRUE"}`, 400, "too large"},
		{"replay?name=NewOrders&subscription=createBill", `{"selector": "TRUE"}`, 400, "is a topic"},
		{"limit?name=ReadyToShip", `{}`, 400, "no limit is given"},
		{"limit?name=ReadyToShip", `{"concurrency": -1}`, 400, "0 for no limit"},
		{"limit?name=ReadyToShip", `{"rate": -1, "per": 1000}`, 400, "0 for no limit"},
		{"limit?name=ReadyToShip", `{"rate": 5}`, 400, "period"},
	} {
		method := http.MethodGet
		if c.body != "" {
			method = http.MethodPost
		}
		s.refuses(method, "/api/"+c.target, c.body, c.status, c.cause)
	}
	require.Len(t, s.search(nil).Messages, 1)
	require.NotContains(t, serve(s.http, local(http.MethodGet, "/api/state", "")).Body.String(), "Missing")
}
