package console_test

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/console"
	"github.com/eilbote/eilbote/internal/admin"
	"github.com/eilbote/eilbote/internal/servers"
	"github.com/eilbote/eilbote/internal/testenv"
	"github.com/eilbote/eilbote/message"
	"github.com/eilbote/eilbote/test/internal/browsertest"
)

// crowd makes so many destinations, and leaves no client behind. Every fifth is a topic with two
// subscriptions, and each mailbox holds a message.
func crowd(t testing.TB, url string, destinations int) broker.Config {
	t.Helper()
	config := broker.Config{URL: url, Namespace: testenv.Namespace(t), Logger: slog.New(slog.DiscardHandler)}
	client, err := broker.Open(t.Context(), config)
	require.NoError(t, err)
	var workers sync.WaitGroup
	for worker := range 10 {
		workers.Go(func() {
			for i := worker; i < destinations; i += 10 {
				to := message.Queue("Queue" + strconv.Itoa(i))
				if i%5 == 0 {
					to = message.Topic("Topic" + strconv.Itoa(i))
					assert.NoError(t, (*admin.Admin)(client).Create(t.Context(), to, admin.Binding{Subscriptions: []admin.Subscription{
						{Name: "a", Mode: admin.Ahead}, {Name: "b", Mode: admin.Ahead},
					}}))
				}
				_, err := client.Send(t.Context(), to, "waiting")
				assert.NoError(t, err)
			}
		})
	}
	workers.Wait()
	require.NoError(t, client.Close(t.Context()))
	return config
}

// redisFigure sums the numbers that a pattern's group matches in a section of INFO.
func redisFigure(t testing.TB, redis *servers.Redis, section, pattern string) (sum float64) {
	t.Helper()
	info, err := redis.Do(t.Context(), "info", section).Text()
	require.NoError(t, err)
	matches := regexp.MustCompile(pattern).FindAllStringSubmatch(info, -1)
	require.NotEmpty(t, matches)
	for _, match := range matches {
		n, err := strconv.ParseFloat(match[1], 64)
		require.NoError(t, err)
		sum += n
	}
	return sum
}

func TestTabsShareOnePipelinedReading(t *testing.T) {
	t.Parallel()
	testenv.Slow(t, testenv.Volume)
	const destinations = 400
	redis := testenv.OwnRedis(t)
	config := crowd(t, redis.URL(), destinations)
	proxy, url := testenv.Proxy(t, redis.URL())
	config.URL, config.Lease = url, time.Hour // no heartbeat is counted
	s := startWith(t, config, console.Config{})
	scripts := func() float64 { return redisFigure(t, redis, "commandstats", `cmdstat_evalsha:calls=(\d+)`) }
	commands := func() float64 { return redisFigure(t, redis, "stats", `total_commands_processed:(\d+)`) }
	_, err := s.admin().Status(t.Context(), message.Queue("Queue1")) // loads the script
	require.NoError(t, err)

	started, trips, scriptsBefore, commandsBefore := time.Now(), proxy.RoundTrips(), scripts(), commands()
	require.Len(t, s.figures(), 480)
	// The proxy counts a pipeline again if replies overtake it. One trip for each destination would be 400.
	require.Less(t, proxy.RoundTrips()-trips, int64(30))
	require.Less(t, commands()-commandsBefore, 20.0*destinations)

	var tabs sync.WaitGroup
	for range 5 {
		tabs.Go(func() {
			for _, route := range []string{"/api/state", "/api/findings"} {
				assert.Equal(t, http.StatusOK, serve(s.http, local(http.MethodGet, route, "")).Code)
			}
		})
	}
	tabs.Wait()
	// A reading of this size is shared for 1.8 seconds.
	readings := int(scripts()-scriptsBefore) / destinations
	require.LessOrEqual(t, readings, 1+int(time.Since(started)/(1500*time.Millisecond)))

	call[struct{}](s, http.MethodPost, "/api/pause?name=Topic5&subscription=b", `{"paused": true}`)
	require.Equal(t, []string{"b"}, s.pausedSubscriptions(), "a change shows at once")
}

func TestStateNamesWhoLastListened(t *testing.T) {
	t.Parallel()
	testenv.Brokers(t, func(t *testing.T, url string) {
		shared := broker.Config{URL: url, Namespace: testenv.Namespace(t)}
		s, billing := startWith(t, shared, console.Config{}), startWith(t, shared, console.Config{})
		container := billing.subscribe("createBill", func(string) error { return nil })
		require.Nil(t, s.figures()[0].LastListener)
		stopping := time.Now().UnixMilli()
		require.NoError(t, container.Stop(t.Context()))
		require.NoError(t, billing.client.Close(t.Context()))

		// A look at the mailbox does not hide whose it is.
		look, err := s.client.Consumer(t.Context(), broker.ConsumerConfig{Destination: newOrders, Subscription: "createBill"})
		require.NoError(t, err)
		require.NoError(t, look.Close(t.Context()))
		require.NoError(t, s.client.Close(t.Context()))

		last := startWith(t, shared, console.Config{}).figures()[0].LastListener
		require.NotNil(t, last)
		require.Equal(t, []string{"billing", "createBill"}, []string{last.App, last.Listener})
		require.GreaterOrEqual(t, last.At, stopping)
	})
}

func TestBrowserKeepsACrowdedOverviewShortAndNamesAStoppedApp(t *testing.T) {
	t.Parallel()
	testenv.Slow(t, testenv.Browser)
	shared := crowd(t, testenv.Redis(t), 200)
	s, billing := startWith(t, shared, console.Config{}), startWith(t, shared, console.Config{})
	require.NoError(t, billing.subscribe("createBill", func(string) error { return nil }).Stop(t.Context()))
	require.NoError(t, billing.client.Close(t.Context()))
	s.send(newOrders, "order")
	require.NoError(t, s.client.Admin().Pause(t.Context(), message.Queue("Queue199"), ""))

	page := s.browse("")
	page.WaitText(".map footer", "20 of 241")
	page.WaitText(".app.gone", `billing\s+not running`)
	page.Element(".findings li")
	require.Equal(t, "true", page.Eval(`() => document.documentElement.scrollHeight < 2000`))
	page.Screenshots("crowded")
	page.Click("[name=show-more]")
	page.WaitText(".map footer", "120 of 241")
	page.Fill(".map input", "queue199")
	page.WaitText(".destinations", `^QUEUE\s+Queue199\s+paused\s+1\s+0/s$`)

	visit(page, "#/consumers")
	page.WaitText(".absent", `billing\s+createBill\s+NewOrders › createBill\s+(now|.* ago)\s+1`)
	page.Screenshots("absent")
	page.Click(".absent a")
	page.WaitText(".consumers", `The last was createBill of billing, seen (now|.* ago)\.`)
	page.Screenshots("left")
}

// BenchmarkOverview opens the overview of 1,000 destinations, with Redis 2 ms away. It reports when the
// map and the findings are on screen, and the share of a core that Redis uses with one tab and with five.
//
//	go test -C test ./console -run '^$' -bench Overview -benchtime 1x
func BenchmarkOverview(b *testing.B) {
	const watch = 30 * time.Second
	redis := testenv.OwnRedis(b)
	config := crowd(b, redis.URL(), 1000)
	proxy, url := testenv.Proxy(b, redis.URL())
	proxy.Delay(2 * time.Millisecond)
	config.URL = url
	client, err := broker.Open(b.Context(), config)
	require.NoError(b, err)
	b.Cleanup(func() { require.NoError(b, client.Close(context.Background())) })

	var polls atomic.Int64
	handler := console.Handler(client, console.Config{})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/api/state" {
			polls.Add(1)
		}
		handler.ServeHTTP(w, r)
	}))
	b.Cleanup(server.Close)
	measure := func(tabs int) {
		cpu := func() float64 { return redisFigure(b, redis, "cpu", `used_cpu_(?:sys|user):([\d.]+)`) }
		started, before := time.Now(), cpu()
		polls.Store(0)
		time.Sleep(watch)
		b.ReportMetric(100*(cpu()-before)/time.Since(started).Seconds(), fmt.Sprintf("%%core/%dtabs", tabs))
		b.ReportMetric(float64(polls.Load())/watch.Seconds(), fmt.Sprintf("polls/s/%dtabs", tabs))
	}

	page := browsertest.Open(b, "about:blank")
	page.Navigate(server.URL)
	usable, err := strconv.ParseFloat(page.Eval(`async () => {
		while (!document.querySelector('.map a.mailbox') || !document.querySelector('.findings li')) await new Promise(requestAnimationFrame);
		await new Promise(requestAnimationFrame);
		return Math.round(performance.now());
	}`), 64)
	require.NoError(b, err)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(usable, "ms-to-usable")
	measure(1)
	for range 4 {
		page.NewTab(server.URL)
	}
	measure(5)
}
