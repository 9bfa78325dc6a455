package console_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/console"
	"github.com/eilbote/eilbote/internal/admin"
	"github.com/eilbote/eilbote/internal/testenv"
	"github.com/eilbote/eilbote/internal/testenv/rig"
	"github.com/eilbote/eilbote/listener"
	"github.com/eilbote/eilbote/message"
	"github.com/eilbote/eilbote/saga"
	"github.com/eilbote/eilbote/test/internal/sqltest"
)

var (
	reports, webhooks, trips = message.Queue("Reports"), message.Queue("Webhooks"), message.Queue("Trips")
	yearly                   = message.WithSchedule(message.Schedule{Cron: "0 3 1 7 *", Zone: "Europe/Berlin"})
)

// tripSaga is the name of the saga trip.
const tripSaga = rig.App + ".trip"

// A steered system has timers, groups or sagas, and a console on them.
type steered struct {
	*system
	*rig.Site
}

func steer(t *testing.T, url string) steered {
	t.Helper()
	site := rig.Open(t, url)
	return steered{&system{t: t, client: site.Client, log: site.Log, http: console.Handler(site.Client, console.Config{})}, site}
}

func (s steered) rules() map[string]admin.GroupRules {
	s.t.Helper()
	rules, err := s.admin().GroupRules(s.Context(), webhooks, "")
	require.NoError(s.t, err)
	return rules
}

// hold starts a listener on Webhooks, whose groups are held by any message that says "bad".
func (s steered) hold() {
	s.Handle(listener.Activation{Destination: webhooks, HoldGroup: true}, func(_ context.Context, d *rig.Delivery) error {
		if d.Body == "bad" {
			return listener.Reject(errors.New("the endpoint answered with status 410"))
		}
		return nil
	})
}

// awaitHold waits until a message holds a group.
func (s steered) awaitHold(group, id string) {
	s.t.Helper()
	testenv.EventuallyEqual(s.t, id, func() string { return s.rules()[group].HeldBy })
}

// A trip is a saga that does what its message says: "fail", "end" with an outcome, or else wait.
type trip struct{}

type tripState struct {
	Note  string
	Cents int64
}

func (trip) Config() saga.Config { return saga.Config{Concurrency: 1, Redelivery: rig.Quickly(1)} }

func (trip) Steps() []saga.Step[tripState] {
	step := func(_ context.Context, i *saga.Instance[tripState], d *rig.Delivery) error {
		i.State = tripState{d.Body, 1<<53 + 1}
		i.SetTimer("lapse", time.Hour)
		if outcome, ends := strings.CutPrefix(d.Body, "end "); ends {
			i.End(outcome)
		} else if strings.HasPrefix(d.Body, "fail") {
			return errors.New(d.Body)
		}
		return nil
	}
	return []saga.Step[tripState]{
		saga.Start(saga.From{Destination: trips}, func(d *rig.Delivery) string { return d.CorrelationID }, step),
		saga.OnTimer("lapse", func(context.Context, *saga.Instance[tripState]) error { return nil }),
	}
}

// runTrips starts the saga in a process of its own, and an instance for each key and message, in order.
func (s steered) runTrips(database string, keysAndBodies ...string) (stop func()) {
	t := s.t
	t.Helper()
	app := s.Peer().Attach(sqltest.Open(t, database))
	runner, err := saga.Open(app.Context(), app.Client, app.Tx, trip{})
	require.NoError(t, err)
	container := app.Start(runner.Endpoints()...)
	for i := 0; i < len(keysAndBodies); i += 2 {
		s.Send(trips, keysAndBodies[i+1], message.WithCorrelationID(keysAndBodies[i]))
		testenv.EventuallyEqual(t, i/2+1, func() int { return app.Count("eilbote_sagas") })
		rig.Outlive(time.Now()) // so that no two have the same age
	}
	testenv.Eventually(t, "the saga's offer", func() bool {
		return serve(s.http, local(http.MethodGet, "/api/saga/outcomes?saga="+tripSaga, "")).Code == http.StatusOK
	})
	return func() {
		require.NoError(t, container.Stop(app.Context()))
		app.Close()
	}
}

func TestEveryChangeToAProcessIsRecordedOrRefused(t *testing.T) {
	t.Parallel()
	s := steer(t, testenv.Redis(t))
	s.hold()
	s.runTrips(sqltest.SQLite(t), "t-1", "wait")
	s.Send(reports, "", message.WithTimer("daily"), yearly)
	s.CreateSubscription(newOrders, "late")
	holder := s.Send(webhooks, "bad", message.WithGroup("acme")).ID
	s.awaitHold("acme", holder)

	readOnly := console.Handler(s.Client, console.Config{ReadOnly: true})
	for _, c := range [][3]string{
		{"timer/run", "name=Reports", `{"timer":"daily"}`},
		{"timer/pause", "name=Reports", `{"timer":"daily","paused":true}`},
		{"timer/cancel", "name=Reports", `{"timer":"daily"}`},
		{"group/pause", "name=Webhooks", `{"group":"acme","paused":true}`},
		{"group/limit", "name=Webhooks", `{"group":"acme","rate":3,"per":1500}`},
		{"group/release", "name=Webhooks", `{"group":"acme","heldBy":"` + holder + `"}`},
		{"saga/end", "name=" + tripSaga, `{"key":"t-1","outcome":"aborted"}`},
		{"forget-gap", "name=NewOrders&subscription=late", `{}`},
	} {
		route, target, body := "route=/api/"+c[0], "/api/"+c[0]+"?"+c[1], c[2]
		w := serve(readOnly, local(http.MethodPost, target, body))
		require.Equal(t, http.StatusForbidden, w.Code, route)
		require.Contains(t, w.Body.String(), "read-only")
		require.Empty(t, s.log.Lines(route))

		call[struct{}](s.system, http.MethodPost, target, body)
		require.Len(t, s.log.Lines(route), 1)
		require.Contains(t, strings.ReplaceAll(s.log.Lines(route)[0], `\"`, `"`), body)
	}
	require.Empty(t, s.Timers(reports))
	require.Equal(t, broker.Depth{Ready: 1}, s.Depth(reports, ""))
	require.Equal(t, admin.GroupRules{Paused: true, Rate: &admin.Rate{Limit: 3, Per: 1500 * time.Millisecond}}, s.rules()["acme"])
}

func TestAGroupIsReleasedOnlyFromTheHoldThatWasSeen(t *testing.T) {
	t.Parallel()
	testenv.Brokers(t, func(t *testing.T, url string) {
		s := steer(t, url)
		s.hold()
		const group, key = "a\xffb", `"group":"a?b","bytes":"Yf9i"`
		first, second := s.Send(webhooks, "bad", message.WithGroup(group)).ID, s.Send(webhooks, "bad", message.WithGroup(group)).ID
		s.awaitHold(group, first)
		require.Contains(t, serve(s.http, local(http.MethodGet, "/api/groups?name=Webhooks", "")).Body.String(), `"bytes":"Yf9i"`)

		release := `{` + key + `,"heldBy":"` + first + `"}`
		call[struct{}](s.system, http.MethodPost, "/api/group/release?name=Webhooks", release)
		s.awaitHold(group, second)
		s.refuses(http.MethodPost, "/api/group/release?name=Webhooks", release, http.StatusConflict, "does not hold the group")
		for _, paused := range []bool{true, false} {
			call[struct{}](s.system, http.MethodPost, "/api/group/pause?name=Webhooks", fmt.Sprintf(`{%s,"paused":%t}`, key, paused))
			require.Equal(t, admin.GroupRules{Paused: paused, HeldBy: second}, s.rules()[group])
		}
		s.refuses(http.MethodPost, "/api/group/pause?name=Webhooks", `{"paused":true}`, http.StatusBadRequest, "the group is empty")
		s.refuses(http.MethodPost, "/api/group/limit?name=Webhooks", `{"group":"a","rate":-1,"per":1}`, http.StatusBadRequest, "the rate is -1")
		s.refuses(http.MethodGet, "/api/groups?name=Webhooks&state=stuck", "", http.StatusBadRequest, "give one of")
	})
}

func TestGroupsArePagedAndCanBeReadInPart(t *testing.T) {
	t.Parallel()
	s := steer(t, testenv.Redis(t))
	s.SendEach(webhooks, make([]string, 120), func(i int) []message.Option { return []message.Option{message.WithGroup(fmt.Sprint(i % 60))} })
	call[struct{}](s.system, http.MethodPost, "/api/group/pause?name=Webhooks", `{"group":"idle","paused":true}`)
	call[struct{}](s.system, http.MethodPost, "/api/group/limit?name=Webhooks", `{"group":"59","rate":1,"per":1000}`)
	type report struct {
		Groups struct {
			Rows []struct{ State string }
			More bool
		}
	}
	first := call[report](s.system, http.MethodGet, "/api/groups?name=Webhooks", "").Groups
	require.True(t, first.More)
	require.Equal(t, "paused", first.Rows[0].State)
	require.Len(t, call[report](s.system, http.MethodGet, "/api/groups?name=Webhooks&skip=50", "").Groups.Rows, 11)

	groups, err := s.admin().GroupsWhile(s.Context(), webhooks, "", func(read int64) bool { return read < 2 })
	require.NoError(t, err)
	states := map[string]admin.GroupState{}
	for _, g := range groups {
		states[g.Name] = g.State
	}
	require.Equal(t, map[string]admin.GroupState{"0": admin.GroupReady, "1": admin.GroupReady, "idle": admin.GroupPaused, "59": ""}, states)
}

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

func TestSagasAreCountedAndListedByUrgency(t *testing.T) {
	t.Parallel()
	sqltest.Databases(t, func(t *testing.T, database string) {
		s := steer(t, testenv.Redis(t))
		s.runTrips(database, "a", "end booked", "d", "wait", "b", "end booked", "c", "wait", "e", "end refunded", "z", "fail")
		keys := func(query url.Values) (keys string) {
			query.Set("saga", tripSaga)
			for _, i := range call[struct{ Rows []admin.SagaInstance }](s.system, http.MethodGet, "/api/saga/instances?"+query.Encode(), "").Rows {
				keys += i.Key
			}
			return keys
		}
		require.Equal(t, "zdceba", keys(url.Values{}))
		require.Equal(t, "ba", keys(url.Values{"skip": {"4"}}))
		require.Equal(t, "ba", keys(url.Values{"outcome": {"booked"}}))
		require.Equal(t, "zdc", keys(url.Values{"show": {"running"}}))
		require.Equal(t, "z", keys(url.Values{"show": {"stuck"}}))
		require.Empty(t, keys(url.Values{"older": {"60"}}))
		require.Empty(t, keys(url.Values{"older": {"1000000000"}}))

		tally := call[admin.SagaTally](s.system, http.MethodGet, "/api/saga/outcomes?saga="+tripSaga, "")
		require.Equal(t, admin.SagaTally{Running: 3, Stuck: 1, Ended: 3, Outcomes: map[string]int64{"booked": 2, "refunded": 1}}, tally)
		s.refuses(http.MethodGet, "/api/saga/instance?key=y&saga="+tripSaga, "", http.StatusNotFound, "no instance has the key")
		s.refuses(http.MethodGet, "/api/saga/instance?key=a&saga=other.trip", "", http.StatusNotFound, "start its app")
		s.refuses(http.MethodPost, "/api/saga/end?name="+tripSaga, `{"key":"d"}`, http.StatusConflict, "the outcome")
	})
}
