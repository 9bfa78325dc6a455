package console_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/console"
	"github.com/eilbote/eilbote/internal/testenv"
	"github.com/eilbote/eilbote/internal/testenv/rig"
	"github.com/eilbote/eilbote/listener"
	"github.com/eilbote/eilbote/message"
	"github.com/eilbote/eilbote/saga"
	"github.com/eilbote/eilbote/test/internal/browsertest"
	"github.com/eilbote/eilbote/test/internal/sqltest"
)

var imports, importRows = message.Queue("Imports"), message.Queue("Rows")

func configureAll(config broker.DestinationConfig, destinations ...message.Destination) rig.Option {
	return func(c *broker.Config) {
		c.Destinations = map[string]broker.DestinationConfig{}
		for _, d := range destinations {
			c.Destinations[d.Name()] = config
		}
	}
}

func typeKey(page *browsertest.Page, key string) {
	page.Submit("#find input", key)
	page.WaitText("h1", "Results for "+regexp.QuoteMeta(key))
}

// A waitingSaga starts with an import, whose correlation ID is its key, and never ends.
type waitingSaga struct{}

func (waitingSaga) Config() saga.Config { return saga.Config{Name: "Import"} }

func (waitingSaga) Steps() []saga.Step[int] {
	key := func(d *rig.Delivery) string { return d.CorrelationID }
	return []saga.Step[int]{saga.Start(saga.From{Destination: imports}, key, func(context.Context, *saga.Instance[int], *rig.Delivery) error { return nil })}
}

func TestBrowserFindsAKeyEverywhereAndKeepsItText(t *testing.T) {
	testenv.Slow(t, testenv.Browser)
	t.Parallel()
	const key = markup
	site := rig.Open(t, testenv.Redis(t), rig.Retain(time.Hour))
	app := site.Peer().Attach(sqltest.Open(t, sqltest.SQLite(t)))
	runner, err := saga.Open(t.Context(), app.Client, app.Tx, waitingSaga{})
	require.NoError(t, err)
	container := app.Start(runner.Endpoints()...)
	site.Handle(listener.Activation{Destination: importRows, Redelivery: rig.Quickly(2)}, func(_ context.Context, d *rig.Delivery) error {
		return errors.New(d.Body)
	})
	site.Send(imports, "start", message.WithCorrelationID(key))
	failed := site.Send(importRows, oddText, message.WithProperty("note", oddText), message.WithType(oddText), message.WithGroup(oddText))
	site.Send(reports, map[string]string{"name": key})
	site.Send(reports, "another")
	site.AwaitEmpty(imports, "")
	site.AwaitDepth(message.DMQ, "", broker.Depth{Ready: 1})
	s := consoleBeside(t, site)
	testenv.Eventually(t, "the saga to be offered", func() bool {
		return serve(s.http, local(http.MethodGet, "/api/find/saga?saga=app.Import&q=none", "")).Code == http.StatusOK
	})

	page := s.browse("#/find")
	page.WaitText(".empty", "Nothing to find")
	typeKey(page, key)
	page.WaitText(".saga-hit", `app\.Import `+regexp.QuoteMeta(key)+`\s+running`)
	require.Equal(t, key, page.Eval(`() => new URLSearchParams(document.querySelector('.saga-hit a').hash.split('?')[1]).get('key')`))
	showsOddText(t, page, "[data-source=dead] pre.error")
	page.WaitText("[data-source=queues] .hit", `Reports[^]*in its body`)
	page.WaitText("[data-source=queues] header", `1 found`)
	page.WaitText("[data-source=history] header", `3 found`)
	showsOddText(t, page, "[data-source=history] pre.error")
	page.WaitText("[data-source=history] .story", "No outcome yet")
	require.Zero(t, page.Count("marquee"))
	page.Screenshots("find-markup")

	// An ID in either case is found in the dead queue, and in history without reading all of it.
	typeKey(page, strings.ToLower(failed.ID))
	page.WaitText("[data-source=dead] .because", "in its ID")
	page.WaitText("[data-source=history] header", "Looked up by its ID")
	page.Click("[data-source=history] [name=go-on]")
	page.WaitText("[data-source=history] header", `1 found\s+Looked at \d+ retained`)
	page.Click(".conversation-hit summary a")
	page.WaitText("h1", "Conversation of")
	page.WaitText(".story", `failed[^]*attempt 1[^]*dead[^]*attempt 2`)
	page.Click(".sent summary strong")
	showsOddText(t, page, ".sent pre.body")
	// The summary has the type, the property and the body; the details those and the group; and two attempts have failed.
	require.Equal(t, 9, strings.Count(page.Element(".story li").MustText(), oddShown))
	require.Zero(t, page.Count("marquee"))

	// A saga whose app has stopped is named.
	require.NoError(t, container.Stop(t.Context()))
	app.Close()
	typeKey(page, key)
	page.WaitText("[data-source=sagas] .notice", `app\.Import was not searched: .*start its app`)
	page.WaitText("[data-source=sagas] header", `not all searched\s+Asked 0 of 1 saga`)

	typeKey(page, "bol")
	page.WaitText("[data-source=history] header", "nothing found")
	page.Screenshots("find-nothing")
}

func TestBrowserSaysWhatToRetain(t *testing.T) {
	testenv.Slow(t, testenv.Browser)
	t.Parallel()
	site := rig.Open(t, testenv.Embedded(t))
	for from, to := range map[message.Destination]message.Destination{imports: importRows, importRows: reports} {
		site.Handle(listener.Activation{Name: from.Name(), Destination: from}, func(ctx context.Context, d *rig.Delivery) error {
			_, err := site.Client.Send(ctx, to, d.Body)
			return err
		})
	}
	first := site.Send(imports, "file-1")
	site.AwaitDepth(reports, "", broker.Depth{Ready: 1})

	page := consoleBeside(t, site).browse("#/conversation?id=" + first.ID)
	page.WaitText(".retention", `No queue or topic retains[^]*eilbote\.yaml[^]*retain: 24h[^]*eilbote queue create Imports --retain 24h`)
	page.Screenshots("conversation-unretained")
	page.Click(".empty a")
	page.WaitText("[data-source=queues] .hit", `Reports[^]*in its conversation’s ID`)
	page.WaitText("[data-source=history]", `not all searched[^]*No queue or topic retains`)

	// The middle of a conversation is not retained.
	retained := broker.DestinationConfig{Retain: time.Hour}
	configured := site.Peer(configureAll(retained, imports, reports))
	configured.Send(reports, "another")
	configured.Send(imports, "file-2")
	site.AwaitDepth(reports, "", broker.Depth{Ready: 3})
	typeKey(page, "file-2")
	page.WaitText("[data-source=history] .retention", "Messages to Rows are not retained")
	page.Click(".conversation-hit summary a")
	page.WaitText("h1", "Conversation of")
	page.WaitText(".timeline", `lacks at least 1 message[^]*eilbote queue create Rows --retain 24h[^]*Imports[^]*not retained, or trimmed[^]*Reports`)
	page.Screenshots("conversation-partial")
}

func TestBrowserPagesThroughThousandsOfMessages(t *testing.T) {
	testenv.Slow(t, testenv.Browser)
	t.Parallel()
	const rows = 3000
	site := rig.Open(t, testenv.Redis(t), rig.Retain(time.Hour))
	site.Handle(listener.Activation{Name: "split", Destination: imports}, func(ctx context.Context, _ *rig.Delivery) error {
		for i := range rows {
			if _, err := site.Client.Send(ctx, importRows, fmt.Sprint("import row-", i)); err != nil {
				return err
			}
		}
		return nil
	})
	first := site.Send(imports, "file")
	site.AwaitDepth(importRows, "", broker.Depth{Ready: rows})

	// A search that has found enough stops, and goes on. So does one that has failed or was stopped.
	s := consoleBeside(t, site)
	var steps atomic.Int64
	healthy := s.http
	s.http = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var step int64
		if r.URL.Path == "/api/find/messages" {
			step = steps.Add(1)
		}
		switch step {
		case 2:
			w.WriteHeader(http.StatusBadGateway)
		case 3:
			<-r.Context().Done()
		default:
			healthy.ServeHTTP(w, r)
		}
	})
	page := s.browse("#/find?q=import")
	page.WaitText("[data-source=queues] header", `50 found\s+stopped`)
	page.Click("[data-source=queues] [name=more]")
	page.Click("[data-source=queues] [name=more]")
	page.WaitText("[data-source=queues] footer", "status 502")
	page.Click("[data-source=queues] [name=go-on]")
	testenv.EventuallyEqual(t, 3, steps.Load)
	page.Click("[data-source=queues] [name=stop]")
	page.WaitText("[data-source=queues] footer", "You stopped the search")
	page.Click("[data-source=queues] [name=go-on]")
	page.WaitText("[data-source=queues] header", `100 found\s+stopped\s+Looked at 100 messages`)
	require.Equal(t, 70, page.Count("[data-source=queues] .hit"))
	page.Screenshots("find-crowded")

	site.Handle(listener.Activation{Name: "load", Destination: importRows, Redelivery: rig.Quickly(15)}, func(_ context.Context, d *rig.Delivery) error {
		if d.Body == "import row-2500" {
			return errors.New("the row has no date")
		}
		return nil
	})
	site.AwaitEmpty(importRows, "")
	typeKey(page, "row-2222")
	page.WaitText(".story [aria-current]", `from test[^]*caused by `+first.ID+`[^]*row-2222`)

	page.Click(".conversation-hit summary a")
	page.WaitText("h1", "Conversation of")
	page.WaitText(".pager", "2,201 to 2,300 of 3,002") // with the first message, and the notice of a death
	require.Equal(t, 100, page.Count(".story li"))
	page.Click("[name=last]")
	page.WaitText(".pager", "3,001 to 3,002 of 3,002")
	page.Click("[name=first]")
	page.WaitText(".story li", "Imports")
	page.Screenshots("conversation-crowded")
	page.Click("[name=failed]")
	page.WaitText(".story", `row-2500[^]*attempt 3 [^]*Show 9 more outcomes[^]*dead[^]*attempt 15[^]*the row has no date`)
	page.Click("[name=unfold]")
	require.Equal(t, 15, page.Count(".story pre.error"))
	require.Contains(t, page.Eval(`() => location.hash`), "show=failed")
}

func TestFindGoesOnUntilItHasEveryMatch(t *testing.T) {
	rig.Run(t, func(t *testing.T, site *rig.Site) {
		const each = 400
		// So small a journal has several segments.
		small := broker.DestinationConfig{Retain: time.Hour, RetainBytes: 512 << 10, Partitions: 2}
		site = site.Peer(configureAll(small, imports, importRows))
		var bodies []string
		for i := range each {
			bodies = append(bodies, "for o-4 "+strings.Repeat(".", 500), fmt.Sprint("for o-4", i))
		}
		for few := range slices.Chunk(bodies, 40) { // a segment ends only between two commits
			site.SendAll(imports, few)
			site.SendAll(importRows, few)
		}
		s := consoleBeside(t, site)

		follow := func(route string) (found map[string]bool, read, steps int) {
			found = map[string]bool{}
			for cursor := ""; steps == 0 || cursor != ""; steps++ {
				step := call[struct {
					Conversations, Messages []struct{ ID string }
					Read                    int
					Next                    string
				}](s, http.MethodGet, route+"q=o-4&cursor="+url.QueryEscape(cursor), "")
				for _, hit := range append(step.Conversations, step.Messages...) {
					found[hit.ID] = true
				}
				read, cursor = read+step.Read, step.Next
			}
			return found, read, steps
		}
		for route, destinations := range map[string]int{"/api/find/history?": 2, "/api/find/messages?name=Rows&": 1} {
			found, read, steps := follow(route)
			require.Equal(t, destinations*each, len(found), route)
			require.Equal(t, destinations*len(bodies), read, route)
			require.Greater(t, steps, 2*destinations, route)
		}

		// Delayed messages have no order, and a cursor only between pages of them.
		site.SendAll(reports, bodies, message.WithDelay(time.Hour))
		found, _, _ := follow("/api/find/messages?name=Reports&")
		require.Len(t, found, each)
		found, _, _ = follow("/api/find/messages?name=Deleted&")
		require.Empty(t, found)
	})
}

func TestFindRefusesBadInput(t *testing.T) {
	t.Parallel()
	s := start(t, "embedded", console.Config{})
	s.send(importRows, "row")
	for target, want := range map[string]string{
		"find/history": "nothing to find",
		"find/history?q=" + strings.Repeat("x", 1025): "at most 1024",
		"find/history?q=x&cursor=-1":                  "start the search again",
		"find/messages?name=Rows&q=x&cursor=%00":      "cursor",
		"conversation?id=x&show=some":                 "give all, failed",
		"conversation?id=x&skip=-1":                   "give a whole number",
	} {
		s.refuses(http.MethodGet, "/api/"+target, "", http.StatusBadRequest, want)
	}
}
