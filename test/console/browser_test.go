package console_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/console"
	"github.com/eilbote/eilbote/internal/testenv"
	"github.com/eilbote/eilbote/listener"
	"github.com/eilbote/eilbote/message"
)

func TestBrowserReplaysAFailedMessageOnce(t *testing.T) {
	t.Parallel()
	s := start(t, testenv.Redis(t), console.Config{})
	var fixed atomic.Bool
	var bills, labels atomic.Int64
	s.subscribe("createBill", func(body string) error {
		if !fixed.Load() {
			return listener.Reject(errors.New("the card of " + body + " was declined"))
		}
		bills.Add(1)
		return nil
	})
	s.subscribe("prepareLabel", func(string) error { labels.Add(1); return nil })
	s.send(newOrders, "order A-17")

	page := s.browse("")
	page.WaitText(".findings", "1 dead message")

	fixed.Store(true)
	page.Click(`#tabs a[href="#/dead"]`)
	page.WaitText(".group", "NewOrders › createBill")
	page.Screenshots("dead")
	page.Click(".group [name=replay]")
	page.Click("dialog [value=Replay]")
	page.WaitText(".toast", `Replayed 1 message\.`)
	page.WaitText(".empty", "No dead messages")

	s.awaitDepth(newOrders, "createBill", broker.Depth{})
	s.awaitDepth(newOrders, "prepareLabel", broker.Depth{})
	require.Equal(t, []int64{1, 1}, []int64{bills.Load(), labels.Load()})
}

func TestBrowserPausesAndLimitsAListener(t *testing.T) {
	t.Parallel()
	shared := broker.Config{URL: testenv.Redis(t), Namespace: testenv.Namespace(t)}
	s, billing := startWith(t, shared, console.Config{}), startWith(t, shared, console.Config{})
	var bills atomic.Int64
	container := billing.subscribe("createBill", func(string) error { bills.Add(1); return nil })
	s.send(newOrders, "order")
	s.awaitDepth(newOrders, "createBill", broker.Depth{})

	page := s.browse("")
	page.WaitText(".apps:last-child .app", "billing")
	testenv.Eventually(t, "a line from the sender and one to the listener", func() bool {
		return page.Count(".lines g") == 2
	})
	page.Click(`a.mailbox[href*="createBill"]`)
	page.Click("[name=pause]")
	page.WaitText(".title .badge", "paused")

	for range 3 {
		s.send(newOrders, "order")
	}
	page.WaitText(".tile", `^Ready\s+3\s`)
	page.WaitText(".findings", "paused with 3 messages")
	page.WaitText(".key.ready", "3")
	page.WaitText(".preview", "order")
	page.Screenshots("mailbox")
	require.EqualValues(t, 1, bills.Load())

	page.Click("[name=limits]")
	page.Click("dialog [value=Apply]")
	page.WaitText("dialog .notice", "Nothing is changed")
	page.Fill("dialog [name=concurrency]", "2")
	page.Fill("dialog [name=rate]", "500")
	page.Click("dialog [value=Apply]")
	page.WaitText(".settings", `2 at once\s+Rate\s+500 per s`)
	page.Click("[name=limits]")
	page.Click("dialog [value=Reset]")
	page.WaitText(".settings", `Concurrency\s+no limit\s+Rate\s+no limit`)

	page.Click(`#tabs a[href="#/consumers"]`)
	page.Click(".listeners [name=resume]")
	page.WaitText(".listeners .badge", "listening")
	s.awaitDepth(newOrders, "createBill", broker.Depth{})
	require.EqualValues(t, 4, bills.Load())

	require.NoError(t, container.Stop(t.Context()))
	require.NoError(t, billing.client.Close(t.Context()))
	page.Click(".brand")
	page.WaitText(".app.gone", `billing\s+not running`)
	page.WaitText(".mailbox .badge", "no consumer")
	require.NoError(t, page.Element(".chart svg").Hover())
	page.WaitText(".legend", `\d\d:\d\d:\d\d`)
	page.Screenshots("overview")
}

func TestBrowserShowsMarkupAndEscapesAsText(t *testing.T) {
	t.Parallel()
	s := start(t, "embedded", console.Config{})
	s.subscribe("createBill", rejectWithBody)
	s.send(newOrders, oddText, message.WithProperty("note", oddText), message.WithType(oddText), message.WithCorrelationID(markup), message.WithGroup(oddText))
	huge := strings.Repeat("0123456789", 100_000)
	hugeID := s.send(readyToShip, huge).ID

	page := s.browse("#/dead")
	expect := func(selector string, times int) {
		t.Helper()
		showsOddText(t, page, selector)
		all := page.Eval(fmt.Sprintf(`() => [...document.querySelectorAll(%q)].map((e) => e.innerText).join()`, selector))
		require.Equal(t, times, strings.Count(all, oddShown), selector)
	}
	expect(".cause", 1)
	page.Click("[name=inspect]")
	expect("pre.error", 1)
	expect("pre.body", 1)
	expect(".facts", 3)
	visit(page, "#/messages?name=DMQ")
	expect(".preview", 1)
	require.Equal(t, "DMQ", page.Eval(`() => document.querySelector('[name=mailbox]').selectedOptions[0].text`))

	page.Fill(".search textarea", markup)
	page.Click("[name=search]")
	page.WaitText(".search .field-error", "position")

	// Links of this form have been shared.
	visit(page, "#/messages?id="+hugeID)
	page.WaitText("[data-source=queues] .hit", hugeID)

	visit(page, "#/messages?name=ReadyToShip")
	page.WaitText(".details", "This is only the start")
	dir := t.TempDir()
	downloaded := page.Rod.Browser().Timeout(30 * time.Second).WaitDownload(dir)
	page.Click(".download")
	download := downloaded()
	require.NotNil(t, download)
	require.Equal(t, "message-"+hugeID+".txt", download.SuggestedFilename)
	file, err := os.ReadFile(filepath.Join(dir, download.GUID))
	require.NoError(t, err)
	require.True(t, string(file) == huge, "the file has %d bytes", len(file))
}

func TestBrowserSignsInReadsOnlyAndOutlastsAnOutage(t *testing.T) {
	t.Parallel()
	redis := testenv.OwnRedis(t, "--appendonly", "yes", "--appendfsync", "always")
	s := startWith(t, broker.Config{URL: redis.URL(), Lease: time.Second}, console.Config{Token: token, ReadOnly: true})
	s.send(readyToShip, "parcel")

	page := s.browse("#/mailbox?name=ReadyToShip")
	page.Fill("[name=token]", "wrong")
	page.Click(".sign-in button")
	page.Element(".sign-in .notice:not([hidden])")
	page.Screenshots("sign-in")
	page.Fill("[name=token]", token)
	page.Click(".sign-in button")
	page.WaitText(".title h1", "ReadyToShip")
	page.WaitText(".preview", "parcel")
	page.WaitText("#status", "read-only")
	require.Zero(t, page.Count(".actions button"))
	require.Empty(t, page.Eval(`() => document.cookie + location.search`))

	redis.Kill()
	page.WaitText("#outage", "These figures are from")
	page.Screenshots("outage")
	require.NoError(t, redis.Restart(t.Context()))
	page.WaitText("#status", "Live")

	page.Click("#status button")
	page.Element(".sign-in")
}
