package console_test

import (
	"context"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/console"
	"github.com/eilbote/eilbote/internal/admin"
	"github.com/eilbote/eilbote/internal/testenv"
	"github.com/eilbote/eilbote/message"
	"github.com/eilbote/eilbote/test/internal/sqltest"
)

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

func TestAChangeWhosePageWasClosedIsFinishedAndLogged(t *testing.T) {
	t.Parallel()
	s := start(t, "embedded", console.Config{})
	s.subscribe("createBill", rejectWithBody)
	closed, cancel := context.WithCancel(t.Context())
	cancel()
	serve(s.http, local(http.MethodPost, "/api/pause?name=NewOrders&subscription=createBill", `{"paused": true}`).WithContext(closed))
	require.Equal(t, []string{"createBill"}, s.pausedSubscriptions())
	require.Len(t, s.log.Lines("an operator made a change"), 1)
}
