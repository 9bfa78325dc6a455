// Package console_test drives the console over HTTP and in a headless browser.
package console_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/console"
	"github.com/eilbote/eilbote/internal/admin"
	"github.com/eilbote/eilbote/internal/testenv"
	"github.com/eilbote/eilbote/internal/testenv/rig"
	"github.com/eilbote/eilbote/listener"
	"github.com/eilbote/eilbote/message"
	"github.com/eilbote/eilbote/test/internal/browsertest"
)

// The tests mostly wait for the page.
func TestMain(m *testing.M) { rig.Main(m, 4) }

var (
	newOrders   = message.Topic("NewOrders")
	readyToShip = message.Queue("ReadyToShip")
	reports     = message.Queue("Reports")
	webhooks    = message.Queue("Webhooks")
	trips       = message.Queue("Trips")

	yearly = message.WithSchedule(message.Schedule{Cron: "0 3 1 7 *", Zone: "Europe/Berlin"})
)

// A system is a client, and a console on it.
type system struct {
	t      *testing.T
	client *broker.Client
	log    *rig.Log // the client's
	http   http.Handler
}

func start(t *testing.T, url string, config console.Config) *system {
	t.Helper()
	return startWith(t, broker.Config{URL: url}, config)
}

func startWith(t *testing.T, brokerConfig broker.Config, config console.Config) *system {
	t.Helper()
	if brokerConfig.Namespace == "" {
		brokerConfig.Namespace = testenv.Namespace(t)
	}
	log := rig.NewLog(t)
	brokerConfig.Logger = slog.New(slog.NewTextHandler(log, nil))
	client, err := broker.Open(t.Context(), brokerConfig)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, client.Close(context.Background())) })
	return &system{t: t, client: client, log: log, http: console.Handler(client, config)}
}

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

// consoleBeside returns a console with a client of its own, in a site's namespace.
func consoleBeside(t *testing.T, site *rig.Site) *system {
	t.Helper()
	return startWith(t, broker.Config{URL: site.Config.URL, Namespace: site.Config.Namespace}, console.Config{})
}

func (s *system) admin() *admin.Admin { return (*admin.Admin)(s.client) }

// browse opens a view in a browser, with the console mounted under a prefix.
func (s *system) browse(view string) *browsertest.Page {
	s.t.Helper()
	server := httptest.NewServer(http.StripPrefix("/ops/console", s.http))
	s.t.Cleanup(server.Close)
	return browsertest.Open(s.t, server.URL+"/ops/console/"+view)
}

// visit goes to another view of the page.
func visit(page *browsertest.Page, view string) {
	page.Eval(fmt.Sprintf(`() => { location.hash = %q }`, view))
}

// oddText is what a user may put into any name or text, and oddShown how the page must show it.
const (
	markup   = `<marquee id="made">it's "bold" & 100%</marquee>`
	oddText  = markup + "\x1b[31mred\a\u009b\u202e\u200f"
	oddShown = markup + `\x1b[31mred\x07\x9b\u202e\u200f`
)

// showsOddText waits for oddText, and requires that it has made no element.
func showsOddText(t *testing.T, page *browsertest.Page, selector string) {
	t.Helper()
	page.WaitText(selector, regexp.QuoteMeta(oddShown))
	require.Zero(t, page.Count("marquee"))
}

// local returns a request as a program on the same machine would make it.
func local(method, target, body string) *http.Request {
	r := httptest.NewRequestWithContext(context.Background(), method, target, strings.NewReader(body))
	r.RemoteAddr, r.Host = "127.0.0.1:50000", "localhost:8080"
	return r
}

func serve(h http.Handler, r *http.Request) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	return w
}

func call[Answer any](s *system, method, target, body string) (answer Answer) {
	s.t.Helper()
	w := serve(s.http, local(method, target, body))
	require.Equal(s.t, http.StatusOK, w.Code, w.Body.String())
	require.NoError(s.t, json.Unmarshal(w.Body.Bytes(), &answer))
	return answer
}

// refuses makes a request that must fail.
func (s *system) refuses(method, target, body string, status int, cause string) {
	s.t.Helper()
	w := serve(s.http, local(method, target, body))
	require.Equal(s.t, status, w.Code, "%s: %s", target, w.Body)
	require.Contains(s.t, w.Body.String(), cause)
}

func (s *system) send(to message.Destination, body any, options ...message.Option) message.Header {
	s.t.Helper()
	header, err := s.client.Send(s.t.Context(), to, body, options...)
	require.NoError(s.t, err)
	return header
}

func (s *system) depth(d message.Destination, subscription string) broker.Depth {
	s.t.Helper()
	depth, err := s.client.Admin().Depth(s.t.Context(), d, subscription)
	require.NoError(s.t, err)
	return depth
}

func (s *system) awaitDepth(d message.Destination, subscription string, want broker.Depth) {
	s.t.Helper()
	testenv.Eventually(s.t, "the depth of "+d.String(), func() bool { return s.depth(d, subscription) == want })
}

type handler struct {
	activation listener.Activation
	handle     func(body string) error
}

func (h handler) Activation() listener.Activation { return h.activation }

func (h handler) OnMessage(_ context.Context, d *listener.Delivery[*message.Message]) error {
	return h.handle(string(d.Body.Body))
}

// subscribe listens on NewOrders as the app billing.
func (s *system) subscribe(subscription string, handle func(body string) error) *listener.Container {
	s.t.Helper()
	activation := listener.Activation{Name: subscription, Destination: newOrders, Subscription: subscription}
	container, err := listener.New(s.client, listener.Config{App: "billing"}, listener.Bind(handler{activation, handle}))
	require.NoError(s.t, err)
	require.NoError(s.t, container.Start(s.t.Context()))
	s.t.Cleanup(func() { require.NoError(s.t, container.Stop(context.Background())) })
	return container
}
