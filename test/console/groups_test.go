package console_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/internal/admin"
	"github.com/eilbote/eilbote/internal/testenv"
	"github.com/eilbote/eilbote/internal/testenv/rig"
	"github.com/eilbote/eilbote/listener"
	"github.com/eilbote/eilbote/message"
)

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
