package console_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/internal/admin"
	"github.com/eilbote/eilbote/internal/testenv"
	"github.com/eilbote/eilbote/internal/testenv/rig"
	"github.com/eilbote/eilbote/listener"
	"github.com/eilbote/eilbote/message"
	"github.com/eilbote/eilbote/test/internal/sqltest"
)

func TestBrowserRunsAScheduleOnceAndResumesItFromItsFinding(t *testing.T) {
	t.Parallel()
	s := steer(t, testenv.Redis(t))
	var ticks rig.Journal
	s.Handle(listener.Activation{Destination: reports}, ticks.Note)
	s.Send(reports, "tick", message.WithTimer(oddText), yearly)

	page := s.browse("#/timers")
	showsOddText(t, page, ".timers td")
	page.WaitText(".timers tbody tr", `Europe/Berlin[^]*none yet`)
	page.SlowDoubleClick("[name=run-now]", func() {
		ticks.Await(t, 1)
		s.AwaitDepth(reports, "", broker.Depth{})
		page.Element("[name=run-now]:not([aria-disabled])")
	})
	showsOddText(t, page, ".toast")
	page.Click(".timers [name=pause]")
	page.WaitText(".timers .badge", "paused")
	require.Len(t, s.log.Lines("route=/api/timer/run"), 1)
	require.Equal(t, 1, ticks.Len())
	require.Zero(t, page.Count(".toast.bad"))

	page.Click(".brand")
	page.Click(".findings [name=resume]")
	testenv.Eventually(t, "the end of the pause", func() bool {
		timer, err := s.admin().Timer(s.Context(), reports, oddText)
		return err == nil && !timer.Paused
	})

	page.Click(`#tabs a[href="#/timers"]`)
	page.Click(".timers [name=cancel]")
	showsOddText(t, page, "dialog h2")
	page.Click("dialog [value=Delete]")
	page.WaitText(".empty", "No timers or schedules")
}

func TestBrowserReleasesAndLimitsAGroup(t *testing.T) {
	t.Parallel()
	s := steer(t, testenv.Redis(t))
	s.hold()
	first := s.Send(webhooks, "bad", message.WithGroup(oddText)).ID
	second := s.Send(webhooks, "bad", message.WithGroup(oddText)).ID
	s.Send(webhooks, "good", message.WithGroup(oddText))
	s.awaitHold(oddText, first)

	page := s.browse("#/groups?name=Webhooks")
	showsOddText(t, page, ".groups td")
	page.WaitText(".groups td", "a replay of the dead message "+first)
	page.Click(".groups [name=limit]")
	page.Fill("dialog [name=rate]", "100000")
	page.Fill("dialog [name=per]", "150")
	page.Click("dialog [value=Apply]")
	page.WaitText(".groups td", "100,000 per 150 s")
	page.Click(".groups [name=limit]")
	page.Fill("dialog [name=rate]", "200000")
	page.Click("dialog [value=Apply]")
	page.WaitText(".groups td", "200,000 per 150 s")
	require.Equal(t, &admin.Rate{Limit: 200_000, Per: 150 * time.Second}, s.rules()[oddText].Rate)

	page.Click(".groups [name=release]")
	page.Click("dialog [value=Release]")
	s.awaitHold(oddText, second)

	page.Click(".brand")
	page.WaitText(".findings", second)
	page.Element(`.findings a.button[href^="#/dead"]`)
	page.Click(".findings [name=release]")
	showsOddText(t, page, "dialog h2")
	page.Click("dialog [value=Release]")
	s.AwaitDepth(webhooks, "", broker.Depth{})
}

func TestBrowserShowsTheStuckSagaFirst(t *testing.T) {
	t.Parallel()
	s := steer(t, testenv.Redis(t))
	stop := s.runTrips(sqltest.SQLite(t), "0", "wait "+oddText, "1", "end "+oddText, oddText, "fail "+oddText)

	page := s.browse("#/sagas")
	page.WaitText(".instances tbody tr:first-child", "stuck")
	showsOddText(t, page, ".instances .chip")
	page.Click(".instances tbody tr:nth-child(2) a")
	page.WaitText(".saga-state pre", `wait <marquee id=.*& 100%`)
	page.WaitText(".saga-state pre", "9007199254740993")
	page.WaitText(".waits", "The timer “lapse”")
	page.Element(`.title a[href^="#/conversation?id=0"]`)

	page.Click(`#tabs a[href="#/sagas"]`)
	page.Click(".instances tbody tr:first-child a")
	showsOddText(t, page, "h1")
	showsOddText(t, page, ".waits .failure")
	page.Click("[name=give-up]")
	page.Click(`dialog [value="Give up"]`)
	page.WaitText(".title .badge", "ended: aborted")

	stop()
	page.Click(`#tabs a[href="#/sagas"]`)
	page.WaitText(".empty", "No process of "+tripSaga+" is running")
}
