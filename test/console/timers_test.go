package console_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/internal/testenv"
	"github.com/eilbote/eilbote/internal/testenv/rig"
	"github.com/eilbote/eilbote/listener"
	"github.com/eilbote/eilbote/message"
)

func TestTimersArePagedSearchedAndRunOnce(t *testing.T) {
	t.Parallel()
	testenv.Brokers(t, func(t *testing.T, address string) {
		s := steer(t, address)
		s.SendEach(reports, make([]string, 60), func(i int) []message.Option {
			return []message.Option{message.WithTimer(fmt.Sprintf("Tenant %02d", i)), yearly}
		})
		s.Send(reports, "", message.WithTimer("Tenant 5"), message.WithDelay(time.Minute))
		call[struct{}](s.system, http.MethodPost, "/api/timer/pause?name=Reports", `{"timer":"Tenant 07","paused":true}`)
		names := func(query string) (names []string) {
			type answer struct {
				Timers struct{ Rows []struct{ Name string } }
			}
			for _, row := range call[answer](s.system, http.MethodGet, "/api/timers?name=Reports&"+query, "").Timers.Rows {
				names = append(names, strings.TrimPrefix(row.Name, "Tenant "))
			}
			return names
		}
		require.Len(t, names(""), 50)
		require.Equal(t, []string{"58", "59", "07"}, names("skip=58"))
		require.Equal(t, []string{"07"}, names("show=paused"))
		require.Empty(t, names("show=late"))
		require.Len(t, names("q=tenant+5"), 10, "a part of a name finds only schedules")
		require.Equal(t, []string{"5", "50"}, names("q=Tenant+5")[:2])
		s.refuses(http.MethodGet, "/api/timers?name=Reports&skip=-1", "", http.StatusBadRequest, "give a whole number")

		const run, first = "/api/timer/run?name=Reports", `{"timer":"Tenant 00"}`
		call[struct{}](s.system, http.MethodPost, run, first)
		s.refuses(http.MethodPost, run, first, http.StatusConflict, "ticks never overlap")
		s.refuses(http.MethodPost, run, `{"timer":"gone"}`, http.StatusNotFound, "may have fired or been cancelled")

		s.Handle(listener.Activation{Name: "sweep", Destination: rig.In, Schedule: message.Schedule{Cron: "@yearly"}}, new(rig.Journal).Note)
		testenv.Eventually(t, "the declared schedule", func() bool { return len(s.Timers(rig.In)) == 1 })
		s.refuses(http.MethodPost, "/api/timer/cancel?name=in", `{"timer":"`+s.TimerNames(rig.In)[0]+`"}`, http.StatusConflict, "pause it")
	})
}

func TestTheTimersOfATopicWithoutASubscriptionCanBeChanged(t *testing.T) {
	t.Parallel()
	s := steer(t, testenv.Embedded(t))
	s.CreateSubscription(newOrders, "gone")
	s.Send(newOrders, "", message.WithTimer("reminder"), message.WithDelay(time.Hour))
	require.NoError(t, s.admin().Unsubscribe(s.Context(), newOrders, "gone"))

	call[struct{}](s.system, http.MethodPost, "/api/timer/pause?name=NewOrders", `{"timer":"reminder","paused":true}`)
	timer, err := s.admin().Timer(s.Context(), newOrders, "reminder")
	require.NoError(t, err)
	require.True(t, timer.Paused)
	call[struct{}](s.system, http.MethodPost, "/api/timer/cancel?name=NewOrders", `{"timer":"reminder"}`)
	require.Empty(t, s.Timers(newOrders))
}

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
