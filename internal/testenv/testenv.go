// Package testenv gives tests their brokers and databases.
//
// Shared servers start at first use, once per test binary, and tests keep apart on them by Namespace.
// A test that needs a server that is not installed is skipped, or fails if the variable CI is set.
// Under -short, a test runs on one broker, and is skipped if it needs a cluster, a Sentinel group or PostgreSQL.
package testenv

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/eilbote/eilbote/internal/embedded"
	"github.com/eilbote/eilbote/internal/servers"
)

type stopper interface{ Stop() }

var (
	inMain  atomic.Bool
	stopsMu sync.Mutex
	stops   []func()
)

// Main runs a package's tests and then stops the shared servers. Call it from TestMain.
func Main(m *testing.M) {
	inMain.Store(true)
	m.Run() // the test binary exits with its result when TestMain returns
	stopsMu.Lock()
	defer stopsMu.Unlock()
	for _, stop := range stops {
		stop()
	}
}

// Shared returns a function that starts a server at its first call. Main stops it.
func Shared[S stopper, C any](start func(context.Context, C) (S, error), config C) func(testing.TB) S {
	once := sync.OnceValues(func() (S, error) {
		server, err := start(context.Background(), config)
		if err == nil {
			stopsMu.Lock()
			defer stopsMu.Unlock()
			stops = append(stops, server.Stop)
		}
		return server, err
	})
	return func(t testing.TB) S {
		t.Helper()
		if !inMain.Load() {
			t.Fatal("shared servers need: func TestMain(m *testing.M) { testenv.Main(m) }")
		}
		server, err := once()
		Need(t, err)
		return server
	}
}

// own starts a server that stops with the test.
func own[S stopper, C any](t testing.TB, start func(context.Context, C) (S, error), config C) S {
	t.Helper()
	server, err := start(t.Context(), config)
	Need(t, err)
	t.Cleanup(server.Stop)
	return server
}

// Need ends the test if err is not nil: as skipped for a missing server outside CI, else as failed.
func Need(t testing.TB, err error) {
	t.Helper()
	if errors.Is(err, servers.ErrMissing) && os.Getenv("CI") == "" {
		t.Skip("skipped:", err)
	} else if err != nil {
		t.Fatal(err)
	}
}

var (
	redis7   = Shared(servers.StartRedis, servers.RedisConfig{Flavour: servers.Redis7})
	redis8   = Shared(servers.StartRedis, servers.RedisConfig{Flavour: servers.Redis8})
	valkey   = Shared(servers.StartRedis, servers.RedisConfig{Flavour: servers.Valkey})
	anyRedis = Shared(servers.StartRedis, servers.RedisConfig{})
	cluster  = Shared(servers.StartCluster, servers.ClusterConfig{})
	postgres = Shared(servers.StartPostgres, servers.PostgresConfig{})
)

// Brokers runs the parallel subtests "embedded" and "redis".
func Brokers(t *testing.T, run func(t *testing.T, url string)) {
	t.Helper()
	onBroker(t, "embedded", Embedded, run)
	onBroker(t, "redis", Redis, run)
}

// AllBrokers runs the parallel subtests "embedded", "redis7", "redis8", "valkey" and "cluster".
func AllBrokers(t *testing.T, run func(t *testing.T, url string)) {
	t.Helper()
	onBroker(t, "embedded", Embedded, run)
	onBroker(t, "redis7", func(t testing.TB) string { return redis7(t).URL() }, run)
	onBroker(t, "redis8", func(t testing.TB) string { return redis8(t).URL() }, run)
	onBroker(t, "valkey", func(t testing.TB) string { return valkey(t).URL() }, run)
	onBroker(t, "cluster", Cluster, run)
}

// Embedded starts an embedded broker for one test. That of the process has one lock, which parallel
// tests would keep from each other for seconds.
func Embedded(t testing.TB) string {
	t.Helper()
	server, err := embedded.Start("", "")
	Need(t, err)
	t.Cleanup(server.Close)
	return server.URL()
}

func onBroker(t *testing.T, name string, url func(testing.TB) string, run func(*testing.T, string)) {
	t.Helper()
	t.Run(name, func(t *testing.T) {
		if testing.Short() && !slices.Contains(quickBrokers(), name) {
			Slow(t, Repeats)
		}
		t.Parallel()
		run(t, url(t))
	})
}

// quickBrokers names the subtests that run under -short. Under the race detector, the embedded broker is the slowest by far.
var quickBrokers = sync.OnceValue(func() []string {
	for _, flavour := range []servers.Flavour{servers.Redis7, servers.Redis8, servers.Valkey} {
		if _, err := flavour.Find(); err == nil {
			return []string{"redis", string(flavour)}
		}
	}
	return []string{"embedded"}
})

// Redis returns the URL of the package's shared real Redis.
func Redis(t testing.TB) string {
	t.Helper()
	return anyRedis(t).URL()
}

// Cluster returns the URL of the package's shared cluster, which has three shards and no replicas.
func Cluster(t testing.TB) string {
	t.Helper()
	Slow(t, Servers)
	return cluster(t).URL()
}

// Postgres returns the URL of a new empty database on the package's shared server.
func Postgres(t testing.TB) string {
	t.Helper()
	Slow(t, Servers)
	url, err := postgres(t).NewDatabase(t.Context())
	Need(t, err)
	return url
}

// OwnRedis starts a Redis for this test alone. Its data survives a restart with "--appendonly", "yes".
func OwnRedis(t testing.TB, args ...string) *servers.Redis {
	t.Helper()
	return own(t, servers.StartRedis, servers.RedisConfig{Args: args})
}

// OwnSentinel starts a Sentinel group for this test alone. The arguments go to the data nodes.
func OwnSentinel(t testing.TB, args ...string) *servers.Sentinel {
	t.Helper()
	Slow(t, Servers)
	return own(t, servers.StartSentinel, servers.RedisConfig{Args: args})
}

// OwnCluster starts a cluster for this test alone, with so many replicas for each of its three shards.
func OwnCluster(t testing.TB, replicas int, args ...string) *servers.Cluster {
	t.Helper()
	Slow(t, Servers)
	return own(t, servers.StartCluster, servers.ClusterConfig{RedisConfig: servers.RedisConfig{Args: args}, Replicas: replicas})
}

// OwnPostgres starts a PostgreSQL server for this test alone.
func OwnPostgres(t testing.TB, args ...string) *servers.Postgres {
	t.Helper()
	Slow(t, Servers)
	return own(t, servers.StartPostgres, servers.PostgresConfig{Args: args})
}

// OwnPostgresPair starts a PostgreSQL primary and its synchronous standby for this test alone.
func OwnPostgresPair(t testing.TB, args ...string) *servers.PostgresPair {
	t.Helper()
	Slow(t, Servers)
	return own(t, servers.StartPostgresPair, servers.PostgresConfig{Args: args})
}

var notAlphanumeric = regexp.MustCompile(`[^a-z0-9]+`)

// Namespace returns a new name of at most 32 lower-case letters, digits and hyphens that starts like the test's.
func Namespace(t testing.TB) string {
	name := notAlphanumeric.ReplaceAllString(strings.ToLower(t.Name()), "-")
	return name[:min(len(name), 20)] + "-" + strings.ToLower(rand.Text()[:11])
}

// Slow skips the test under -short. The end of the run lists the reason.
func Slow(t testing.TB, why Slowness) {
	t.Helper()
	if testing.Short() {
		t.Skip("skipped: -short leaves out tests that " + why)
	}
}

// Slowness is the reason why a test takes long. It completes "tests that".
type Slowness string

// The reasons for [Slow].
const (
	Builds  Slowness = "build programs, or start hundreds"
	Browser Slowness = "drive a browser"
	Servers Slowness = "start a cluster, a Sentinel group or PostgreSQL"
	Repeats Slowness = "repeat a test on a further broker"
	Volume  Slowness = "move thousands of messages or many megabytes"
	Waits   Slowness = "take seconds, mostly for a lease or a timeout to run out"
)
