package console_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-rod/rod/lib/input"
	"github.com/stretchr/testify/require"

	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/console"
	"github.com/eilbote/eilbote/internal/testenv"
	"github.com/eilbote/eilbote/test/internal/browsertest"
)

// pollNow has the page read the state without waiting for its next turn.
func pollNow(page *browsertest.Page) {
	page.Eval(`() => import('./static/live.js').then((live) => live.refresh())`)
}

// A mailboxFigures is what the tests read of one mailbox in the state.
type mailboxFigures struct {
	Name, Subscription     string
	Paused, Overridden     bool
	Ready                  int64
	Concurrency, Rate, Per int
	LastListener           *struct {
		App, Listener string
		At            int64
	}
}

func (s *system) figures() (all []mailboxFigures) {
	s.t.Helper()
	for _, d := range call[struct {
		Destinations []struct{ Mailboxes []mailboxFigures }
	}](s, http.MethodGet, "/api/state", "").Destinations {
		all = append(all, d.Mailboxes...)
	}
	return all
}

func (s *system) pausedSubscriptions() (names []string) {
	s.t.Helper()
	for _, m := range s.figures() {
		if m.Paused {
			names = append(names, m.Subscription)
		}
	}
	return names
}

func TestBrowserControlsDoWhatTheySaid(t *testing.T) {
	t.Parallel()
	s := start(t, testenv.Redis(t), console.Config{})
	accept := func(string) error { return nil }
	s.subscribe("second", accept)
	require.NoError(t, s.client.Admin().Pause(t.Context(), newOrders, "second"))
	page := s.browse("#/consumers")
	changes := func() int {
		pollNow(page)
		return len(s.log.Lines("an operator made a change"))
	}
	awaitRow := func(name string) {
		testenv.Eventually(t, "the row of "+name, func() bool {
			pollNow(page)
			return page.Eval(fmt.Sprintf(`() => document.querySelector('.listeners').innerText.includes(%q)`, name)) == "true"
		})
	}
	awaitReady := func(name string) { page.Element(".listeners [name=" + name + "]:not([aria-disabled])") }

	// The second click lands on Pause.
	page.SlowDoubleClick(".listeners [name=resume]", func() { awaitReady("pause") })
	require.Equal(t, 1, changes())
	require.Empty(t, s.pausedSubscriptions())
	require.Equal(t, "pause", page.Eval(`() => document.activeElement.name`), "Pause has taken over the focus")

	// A row arrives above the focus, and under the pointer. The click is made as it does.
	before := time.Now()
	s.subscribe("first", accept)
	awaitRow("first")
	page.ClickInPlace(before)
	require.Equal(t, 1, changes())

	page.Eval(`() => document.querySelector('.listeners tr:last-child [name=pause]').focus()`)
	s.subscribe("earliest", accept)
	awaitRow("earliest")
	require.NoError(t, page.Rod.Keyboard.Type(input.Enter))
	awaitReady("resume")
	require.Equal(t, []string{"second"}, s.pausedSubscriptions())

	// The first click leaves the view, and the second lands on a button of the next.
	page.SlowDoubleClick(".listeners tr:last-child a", func() {
		page.Element(".title [name=resume]")
		spot := page.Rod.Mouse.Position()
		page.Eval(fmt.Sprintf(`() => Object.assign(document.querySelector('.title [name=resume]').style,
			{ position: 'fixed', zIndex: 1, left: '%fpx', top: '%fpx' })`, spot.X-10, spot.Y-10))
	})
	require.Equal(t, 2, changes())

	// Back closes a dialog.
	page.Element(`.title a[href="#/groups?broker=default&name=NewOrders&subscription=second"]`)
	page.Element(`.title a[href="#/timers?broker=default&name=NewOrders"]`)
	page.Click("[name=limits]")
	page.Element("dialog[open]")
	page.Eval(`() => history.back()`)
	page.WaitText("h1", "Consumers")
	page.Element("body:not(:has(dialog))")

	for _, width := range []int{360, 800} {
		page.Resize(width, 700)
		require.Empty(t, page.Eval(`() => [...document.querySelectorAll('#tabs a, #find input, #status, .listeners button')]
			.filter((e) => e.getBoundingClientRect().right > document.documentElement.clientWidth).map((e) => e.outerHTML).join()`), "off a screen of %d", width)
	}
	page.Screenshots("consumers")
}

func TestBrowserShowsAndKeepsLimitsExactly(t *testing.T) {
	t.Parallel()
	s := start(t, testenv.Redis(t), console.Config{})
	s.send(readyToShip, "parcel")
	page := s.browse("#/mailbox?name=ReadyToShip")
	for _, step := range []struct {
		rate         int
		per          time.Duration
		shown        string
		field, typed string
		want         [3]int // concurrency, rate and period
	}{
		{100, 150 * time.Second, "100 per 150 s", "per", "90", [3]int{0, 100, 90_000}},
		{3, 1500 * time.Millisecond, "3 per 1,500 ms", "concurrency", "2", [3]int{2, 3, 1500}},
		{5, 10 * time.Second, "5 per 10 s", "rate", "6", [3]int{2, 6, 10_000}},
		{1, 48 * time.Hour, "1 per 2 d", "rate", "7", [3]int{2, 7, 172_800_000}},
	} {
		require.NoError(t, s.client.Admin().SetRate(t.Context(), readyToShip, "", step.rate, step.per))
		testenv.Eventually(t, step.shown, func() bool {
			pollNow(page)
			return strings.Contains(page.Element(".settings").MustText(), step.shown+"\n")
		})
		page.Click("[name=limits]")
		page.Fill("dialog [name="+step.field+"]", step.typed)
		page.Screenshots("limits")
		page.Click("dialog [value=Apply]")
		page.Element("body:not(:has(dialog))")
		m := s.figures()[0]
		require.Equal(t, step.want, [3]int{m.Concurrency, m.Rate, m.Per}, step.shown)
	}
}

func TestBrowserNoticesAFrozenServerAndForgetsAnOutage(t *testing.T) {
	t.Parallel()
	proxy, url := testenv.Proxy(t, testenv.Redis(t))
	s := startWith(t, broker.Config{URL: url, Lease: time.Second}, console.Config{})
	s.send(readyToShip, "parcel")
	var frozen sync.RWMutex
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		frozen.RLock()
		frozen.RUnlock() //nolint:staticcheck // it only waits
		ctx, cancel := context.WithTimeout(r.Context(), time.Second)
		defer cancel()
		if r.URL.Path == "/api/messages" && s.admin().Ready() != nil {
			r = r.WithContext(ctx) // a search would wait for the broker for 20 seconds
		}
		s.http.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	page := browsertest.Open(t, server.URL+"/#/mailbox?name=ReadyToShip")
	page.WaitText(".preview", "parcel")

	proxy.Refuse()
	testenv.Eventually(t, "the outage", func() bool { return s.admin().Ready() != nil })
	pollNow(page)
	page.WaitText("#outage", "out of reach")
	page.Fill(".search [name=selector]", "JMSPriority = 4")
	page.Click(".search button")
	page.Element("#view .notice.bad")
	page.Fill(".search [name=selector]", "JMSPriority >")
	proxy.Restore()
	page.Element("body:not(.stale, :has(.notice.bad)) .preview")
	require.Equal(t, "JMSPriority >", page.Eval(`() => document.querySelector('.search [name=selector]').value`))
	pollNow(page)
	require.NotContains(t, page.Element("#view").MustText(), "failed")

	// The page's clock runs ten times as fast.
	page.Eval(`() => { const real = setTimeout; window.setTimeout = (f, ms) => real(f, ms / 10) }`)
	pollNow(page)
	func() {
		frozen.Lock()
		defer frozen.Unlock()
		page.WaitText("#outage", "frozen or overloaded")
		page.WaitText("#status", "Offline")
	}()
	page.WaitText("#status", "Live")
}
