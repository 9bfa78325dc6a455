package framework_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/fx"

	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/framework"
	"github.com/eilbote/eilbote/framework/internal/isolation"
	"github.com/eilbote/eilbote/listener"
	"github.com/eilbote/eilbote/message"
)

func TestEachLayerOverridesTheOneBefore(t *testing.T) {
	layer := func(name string) listener.Activation { return listener.Activation{Destination: message.Queue(name)} }
	listensOn := func(name string, options ...fx.Option) {
		var j journal
		s := start(t, embedded, worker(&j, layer("Own"), layer("Override")), fx.Options(options...))
		s.send(message.Queue(name), name)
		require.Equal(t, []string{name}, j.await(t, 1))
	}
	configured := framework.Configure(func(c *framework.Config) { c.Listeners["Worker"] = layer("Configured") })

	listensOn("Override")
	listensOn("Configured", configured)
	settingsFile(t, "listeners:\n  billing.Worker: {destination: File}\n  shipping.Label: {concurrency: 1}")
	listensOn("File", configured)
	t.Setenv("EILBOTE_LISTENERS__WORKER__DESTINATION", "Variable")
	listensOn("Variable", configured)
}

func TestAWrittenZeroOverrides(t *testing.T) {
	settingsFile(t, "listeners:\n  Worker: {selector: ''}")
	var j journal
	s := start(t, embedded, worker(&j, listener.Activation{Destination: jobs, Selector: "never = TRUE"}))
	s.send(jobs, "a")
	require.Equal(t, []string{"a"}, j.await(t, 1))
}

func TestTheFileTurnsAQueueIntoATopic(t *testing.T) {
	settingsFile(t, "destinations:\n  Jobs: {kind: topic}")
	var j journal
	s := start(t, embedded,
		worker(&j, listener.Activation{Name: "A", Destination: jobs, Subscription: "a"}),
		worker(&j, listener.Activation{Name: "B", Destination: jobs, Subscription: "b"}))
	s.send(jobs, "x")
	require.Equal(t, []string{"x", "x"}, j.await(t, 2))
}

func TestFaultsStopStartUpAndStrayVariablesWarn(t *testing.T) {
	var out output
	t.Setenv("EILBOTE_LEASES", "2s")
	settingsFile(t, "url: embedded\nlisteners:\n  Workr:")
	err := build(out.logger(), worker(nil, listener.Activation{Destination: jobs})).Err()
	require.Regexp(t, `^\S*eilbote.yaml:3: billing has no listener named "Workr": did you mean "Worker"`, err)
	require.Contains(t, out.String(), "EILBOTE_LEASES is not a setting and has no effect: did you mean EILBOTE_LEASE?")
}

func TestAnIsolatedAppIgnoresItsSurroundings(t *testing.T) {
	settingsFile(t, "url: ${UNSET}\nlease: 3s\nbrokers: {archive: {url: '${UNSET}'}}")
	t.Setenv("EILBOTE_URL", "nonsense")
	t.Setenv("EILBOTE_ADMIN_ADDRESS", "nonsense")
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "nonsense")
	var seen broker.Config
	start(t, isolation.Isolate(func(c *broker.Config) { seen = *c }))
	require.Equal(t, "embedded", seen.URL)
	require.Equal(t, "embedded", seen.Brokers["archive"].URL)
	require.Equal(t, 3*time.Second, seen.Lease)
}
