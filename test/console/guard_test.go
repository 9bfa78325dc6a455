package console_test

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/console"
)

const token = "correct horse battery staple"

func TestWhoIsServed(t *testing.T) {
	t.Parallel()
	const (
		here, away          = "127.0.0.1:50000", "192.0.2.7:50000"
		ok, signIn, refused = http.StatusOK, http.StatusUnauthorized, http.StatusForbidden
	)
	type headers = map[string]string
	open, named := console.Config{}, console.Config{Hosts: []string{" Ops.Example.com:443", ""}}
	locked := console.Config{Token: token, Hosts: named.Hosts}
	bearer := headers{"Authorization": "Bearer " + token}
	client := start(t, "embedded", open).client
	for name, c := range map[string]struct {
		config     console.Config
		peer, host string
		headers    headers
		want       int
	}{
		"localhost":                {open, here, "localhost:8080", nil, ok},
		"another spelling":         {open, here, "LocalHost.", nil, ok},
		"IPv4 loopback":            {open, here, "127.0.0.1:8080", nil, ok},
		"IPv6 loopback":            {open, "[::1]:50000", "[::1]:8080", nil, ok},
		"foreign host":             {open, here, "other.example:8080", nil, refused},
		"host that starts alike":   {open, here, "localhost.other.example", nil, refused},
		"foreign address as host":  {open, here, "192.0.2.1", nil, refused},
		"no host":                  {named, here, "", nil, refused},
		"listed host":              {named, here, "ops.example.com:8080", nil, ok},
		"remote peer":              {open, away, "localhost", nil, refused},
		"remote peer, listed host": {named, away, "ops.example.com", nil, refused},
		"unknown peer":             {open, "@", "localhost", nil, refused},
		"through a local proxy":    {open, here, "localhost", headers{"X-Forwarded-For": "192.0.2.7"}, refused},
		"token":                    {locked, away, "ops.example.com", bearer, ok},
		"token, address as host":   {locked, away, "192.0.2.1:8080", bearer, ok},
		"token, foreign host":      {locked, away, "other.example", bearer, refused},
		"token from a file":        {console.Config{Token: token + "\n"}, away, "192.0.2.1", bearer, ok},
		"missing token":            {locked, away, "ops.example.com", nil, signIn},
		"missing token, loopback":  {locked, here, "localhost", nil, signIn},
		"part of the token":        {locked, away, "ops.example.com", headers{"Authorization": "Bearer " + token[:8]}, signIn},
		"blank token":              {console.Config{Token: " "}, away, "192.0.2.1", headers{"Authorization": "Bearer  "}, signIn},
	} {
		for _, path := range []string{"/", "/api/state"} {
			r := local(http.MethodGet, path+"?token="+url.QueryEscape(token), "") // which counts for nothing
			r.RemoteAddr, r.Host = c.peer, c.host
			for header, value := range c.headers {
				r.Header.Set(header, value)
			}
			w := serve(console.Handler(client, c.config), r)
			require.Equal(t, c.want, w.Code, "%s: %s", name, path)
			require.Contains(t, w.Header().Get("Content-Security-Policy"), "default-src 'none'")
			require.NotContains(t, w.Body.String(), token)
		}
	}
}

func TestCrossSiteRequestsAreRefused(t *testing.T) {
	t.Parallel()
	s := start(t, "embedded", console.Config{})
	s.send(readyToShip, "parcel")
	status := func(method, target, header, value string) int {
		r := local(method, target, `{"selector": "TRUE"}`)
		r.Header.Set(header, value)
		return serve(s.http, r).Code
	}
	for _, from := range [][2]string{{"Sec-Fetch-Site", "cross-site"}, {"Sec-Fetch-Site", "same-site"}, {"Origin", "http://localhost:9090"}} {
		require.Equal(t, http.StatusForbidden, status(http.MethodPost, "/api/drop?name=ReadyToShip", from[0], from[1]), from)
		require.Equal(t, http.StatusForbidden, status(http.MethodGet, "/api/messages", from[0], from[1]), from)
		require.Equal(t, http.StatusForbidden, status(http.MethodPost, "/", from[0], from[1]), from)
		require.Equal(t, http.StatusOK, status(http.MethodGet, "/", from[0], from[1]), "a link to the page: %s", from)
	}
	require.Equal(t, http.StatusMethodNotAllowed, status(http.MethodGet, "/api/drop?name=ReadyToShip", "Sec-Fetch-Site", "same-origin"))
	require.Equal(t, broker.Depth{Ready: 1}, s.depth(readyToShip, ""))
	require.Equal(t, http.StatusOK, status(http.MethodPost, "/api/drop?name=ReadyToShip", "Origin", "http://localhost:8080"))
	require.Equal(t, broker.Depth{}, s.depth(readyToShip, ""))
}

func TestSession(t *testing.T) {
	t.Parallel()
	s := start(t, "embedded", console.Config{Token: token})
	s.send(readyToShip, "parcel")
	signIn := func(typed string) (int, []*http.Cookie) {
		r := local(http.MethodPost, "/", url.Values{"token": {typed}}.Encode())
		r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		r.Header.Set("Origin", "https://localhost:8080")
		w := serve(s.http, r)
		return w.Code, w.Result().Cookies()
	}
	status, cookies := signIn("wrong")
	require.Equal(t, http.StatusUnauthorized, status)
	require.Empty(t, cookies)

	status, cookies = signIn(token)
	require.Equal(t, http.StatusSeeOther, status)
	cookie := cookies[0]
	require.True(t, cookie.HttpOnly && cookie.Secure)
	require.Equal(t, http.SameSiteLaxMode, cookie.SameSite)
	require.NotContains(t, cookie.Value, "horse")

	pause := func(h http.Handler, value string) int {
		r := local(http.MethodPost, "/api/pause?name=ReadyToShip", `{"paused": true}`)
		r.Header.Set("Cookie", cookie.Name+"="+value)
		return serve(h, r).Code
	}
	require.Equal(t, http.StatusOK, pause(s.http, cookie.Value))
	require.Equal(t, http.StatusOK, pause(console.Handler(s.client, console.Config{Token: token}), cookie.Value), "another replica")
	require.Equal(t, http.StatusUnauthorized, pause(console.Handler(s.client, console.Config{Token: "new"}), cookie.Value))
	require.Equal(t, http.StatusUnauthorized, pause(s.http, "9"+cookie.Value), "a later end")

	require.Len(t, s.log.Lines("route=/api/pause"), 2)
	require.Empty(t, s.log.Lines("horse"))
	require.Empty(t, s.log.Lines(cookie.Value))
}

func TestReadOnlyRefusesEveryChange(t *testing.T) {
	t.Parallel()
	s := start(t, "embedded", console.Config{ReadOnly: true})
	s.send(readyToShip, "parcel")
	for route, body := range map[string]string{
		"drop": `{"selector": "TRUE"}`, "replay": `{"selector": "TRUE"}`, "pause": `{"paused": true}`, "limit": `{"concurrency": 1}`,
	} {
		s.refuses(http.MethodPost, "/api/"+route+"?name=ReadyToShip", body, http.StatusForbidden, "read-only")
	}
	require.Len(t, s.search(nil).Messages, 1)
}

func TestAnyPrefix(t *testing.T) {
	t.Parallel()
	s := start(t, "embedded", console.Config{})
	for _, prefix := range []string{"/ops/console", "/ops/console/"} {
		h := http.StripPrefix(prefix, s.http)
		for path, contentType := range map[string]string{"": "text/html", "static/main.js": "text/javascript", "api/state": "application/json"} {
			w := serve(h, local(http.MethodGet, "/ops/console/"+path, ""))
			require.Equal(t, http.StatusOK, w.Code, "%s under %s", path, prefix)
			require.True(t, strings.HasPrefix(w.Header().Get("Content-Type"), contentType), path)
		}
	}
	w := serve(http.StripPrefix("/ops/console", s.http), local(http.MethodGet, "/ops/console", ""))
	require.Equal(t, "./console/", w.Header().Get("Location"))
}
