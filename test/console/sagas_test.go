package console_test

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/eilbote/eilbote/internal/admin"
	"github.com/eilbote/eilbote/internal/testenv"
	"github.com/eilbote/eilbote/internal/testenv/rig"
	"github.com/eilbote/eilbote/message"
	"github.com/eilbote/eilbote/saga"
	"github.com/eilbote/eilbote/test/internal/sqltest"
)

// tripSaga is the name of the saga trip.
const tripSaga = rig.App + ".trip"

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
