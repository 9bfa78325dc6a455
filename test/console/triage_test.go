package console_test

import (
	"fmt"
	"hash/crc32"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eilbote/eilbote/console"
	"github.com/eilbote/eilbote/internal/testenv"
	"github.com/eilbote/eilbote/message"
	"github.com/eilbote/eilbote/test/internal/browsertest"
)

const gatewayError = "charge: the gateway answered with status "

// mixedError makes, of each 20 errors, two 503s, two 402s, one 401, four unknown customers and eleven about orders.
func mixedError(i int) string {
	switch n := i % 20; {
	case n < 5:
		return gatewayError + []string{"503", "402", "503", "402", "401"}[n]
	case n < 9:
		return "unknown customer " + strings.Map(func(digit rune) rune { return digit - '0' + 'a' }, fmt.Sprint(i)) + "@example.com"
	case n < 15:
		return fmt.Sprintf("order A-%d not found", i)
	default:
		return fmt.Sprintf("order A-%d: customer not found", i)
	}
}

// awaitProgress is WaitText for long work: it waits for as long as the text of the elements keeps changing.
func awaitProgress(t *testing.T, page *browsertest.Page, selector, pattern string) {
	t.Helper()
	read := fmt.Sprintf(`() => [...document.querySelectorAll(%q)].map((e) => e.innerText).join('\n')`, selector)
	wanted := regexp.MustCompile(pattern)
	testenv.EventuallyWhileMoving(t, selector+" with the text "+pattern, func() (int64, bool) {
		text := page.Eval(read)
		return int64(crc32.ChecksumIEEE([]byte(text))), wanted.MatchString(text)
	})
}

func TestBrowserReplaysThe503sOutOf60000(t *testing.T) {
	testenv.Slow(t, testenv.Browser)
	t.Parallel()
	g := start(t, testenv.Redis(t), console.Config{}).graveyard()
	g.bury(60_000, mixedError)

	page := g.browse("#/dead?selector=" + url.QueryEscape("deadValue1 = '503'"))
	awaitProgress(t, page, ".tally", `^6,000 of 60,000 messages match[^…]*Replay these`)
	page.WaitText(".sample .message", "status 503")
	page.Screenshots("triage-selected")
	g.bury(6000, func(int) string { return gatewayError + "503" }) // after the count, so these stay
	page.SlowDoubleClick("[name=replay-these]", func() { page.WaitText("dialog h2", `Replay 6,000 messages\?`) })
	page.Click("dialog [value=Replay]")
	awaitProgress(t, page, ".progress, .toast", `Replayed 6,000 messages\.`)

	visit(page, "#/dead")
	require.Equal(t, map[string]int{gatewayError + "503": 6000}, g.bodies(newOrders, "createBill"))
	awaitProgress(t, page, ".tally", `^60,000 dead messages[^…]*Replay all`)
	require.Equal(t, "18,000 15,000 15,000 12,000", page.Eval(`() => [...document.querySelectorAll('.group .count')].map((e) => e.innerText).join(' ')`))
	page.WaitText(".values", `^…\s+402\s+×6,000\s+503\s+×6,000\s+401\s+×3,000$`)
	page.Screenshots("triage")

	// A group of 12,000 that is spread over the whole queue.
	page.Click(".group:last-child [name=drop]")
	page.WaitText("dialog h2", `Drop 12,000 messages\?`)
	page.Click("dialog [value=Drop]")
	awaitProgress(t, page, ".progress, .toast", `Dropped 12,000 messages\.`)
	require.EqualValues(t, 48_000, g.depth(message.DMQ, "").Ready)
}

// A turnstile holds up the second step of a route until its request is cancelled or the turnstile is opened.
type turnstile struct {
	route  string
	steps  atomic.Int64
	opened chan struct{}
}

func (s *system) holdSecondStep(route string) *turnstile {
	gate, next := &turnstile{route: "/api/" + route, opened: make(chan struct{})}, s.http
	s.http = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == gate.route && gate.steps.Add(1) == 2 {
			select {
			case <-gate.opened:
			case <-r.Context().Done():
			case <-s.t.Context().Done():
			}
		}
		next.ServeHTTP(w, r)
	})
	return gate
}

func TestBrowserStopsACountAndADropAndGoesOn(t *testing.T) {
	testenv.Slow(t, testenv.Browser)
	t.Parallel()
	g := start(t, testenv.Redis(t), console.Config{}).graveyard()
	g.bury(10_500, func(int) string { return "declined" })
	g.holdSecondStep("dead")
	drops := g.holdSecondStep("drop")

	page := g.browse("#/dead")
	page.WaitText(".tally", `dead messages so far…`)
	require.Zero(t, page.Count("[name=drop]"))
	page.Click("[name=stop]")
	page.WaitText(".tally", `so far\. Replay and drop take only these`)
	page.Click("[name=go-on]")
	page.WaitText(".tally", `^10,500 dead messages\s*$`)

	page.Click("[name=drop]")
	page.Click("dialog [value=Drop]")
	page.WaitText("dialog .progress", `Dropped [1-9][\d,]* of 10,500 messages`)
	page.Screenshots("triage-progress")
	const warnsOfReload = `() => !dispatchEvent(new Event('beforeunload', { cancelable: true }))`
	require.Equal(t, "true", page.Eval(warnsOfReload))
	page.Click("dialog .stop")
	close(drops.opened)
	told := page.WaitText(".toast", `The rest stays in DMQ`).MustText()
	require.Equal(t, "false", page.Eval(warnsOfReload))
	left := g.depth(message.DMQ, "").Ready
	require.Positive(t, left)
	require.Contains(t, strings.ReplaceAll(told, ",", ""), fmt.Sprintf("Dropped %d of 10500", 10_500-left))
}

func TestBrowserTriagesByTheOperatorsSelector(t *testing.T) {
	t.Parallel()
	g := start(t, "embedded", console.Config{}).graveyard()
	g.bury(60, mixedError)
	const field, buttons = ".triage textarea", "button[name^=replay], button[name^=drop]"

	page := g.browse("#/dead")
	page.Element("[name=replay-all]")
	page.Click(`.value[value="401"]`)
	page.WaitText(".tally", `^3 of 60 messages match[^…]*Replay these`)
	page.Click("[name=clear]")
	page.Element("[name=replay-all]")
	page.Fill(field, "deadError LIKE 'order%' AND")
	require.Zero(t, page.Count(buttons), "the count on the page is of another selector")
	page.Click("[name=count]")
	page.WaitText(`.triage textarea[aria-invalid=true] ~ .field-error`, "position 28")
	require.Zero(t, page.Count(buttons))
	page.Screenshots("triage-error")

	// A group's action keeps to the operator's selector, whatever operators that has.
	page.Fill(field, "deadError LIKE '%503' OR deadError LIKE 'order A-1_ not%'")
	page.Click("[name=count]")
	page.WaitText(".tally", `^11 of 60 messages match[^…]*Replay these`)
	page.Click(".group [name=drop]")
	page.Click("dialog [value=Drop]")
	page.WaitText(".toast", `Dropped 6 messages\.`)
	page.WaitText(".tally", `^5 of 54 messages match[^…]*Replay these`)

	page.Click(".sample .message summary")
	page.Element(`.sample a[href="#/conversation?id=` + g.model.ConversationID + `"]`)
	page.Click(".sample [name=replay]")
	page.Click("dialog [value=Replay]")
	page.WaitText(".tally", `^4 of 53 messages match[^…]*Replay these`)

	// What has nowhere to return to stays, and the dialog says why.
	require.NoError(t, g.admin().Unsubscribe(t.Context(), newOrders, "createBill"))
	page.Click("[name=replay-these]")
	page.Click("dialog [value=Replay]")
	page.WaitText("dialog .notice", `Replayed 0 of 4 messages\..* stay in .*createBill`)
	page.Eval(`() => history.back()`)
	page.WaitText(".tally", `^53 dead messages`)

	// A link to another dead queue never offers this one's messages.
	visit(page, "#/dead?name=Deleted&selector=TRUE")
	page.WaitText(".empty", "There is no dead queue Deleted")
	require.Zero(t, page.Count(buttons))

	page.Click(`#tabs a[href="#/messages"]`)
	page.WaitText(".results footer", `^50 of 50 messages so far`)
	page.Click("[name=more]")
	page.WaitText(".results footer", `^53 of 53 messages, as of`)

	readOnly := httptest.NewServer(console.Handler(g.client, console.Config{ReadOnly: true}))
	t.Cleanup(readOnly.Close)
	page.Navigate(readOnly.URL + "/#/dead?selector=" + url.QueryEscape("deadValue1 = '402'"))
	page.WaitText(".tally", `^6 of 53 messages match`)
	page.Click(".sample .message summary")
	page.Element(".sample .details")
	require.Zero(t, page.Count(buttons))
}
