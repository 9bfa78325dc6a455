// Package systems adapts Eilbote, its peers and a raw floor to the harness.
package systems

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/eilbote/eilbote/bench/harness"
	"github.com/eilbote/eilbote/internal/servers"
)

const group = "g"

var ctx = context.Background()

// The systems.
const (
	Eilbote           = "Eilbote"
	Raw               = "raw"
	JetStream         = "JetStream"
	Watermill         = "Watermill"
	WatermillAutopipe = "Watermill with auto-pipeline"
	Asynq             = "asynq"
	BullMQ            = "BullMQ"
)

// A Setup says how the server keeps its data.
type Setup string

// The setups.
const (
	Durable  Setup = "durable" // a sync at each write
	InMemory Setup = "in memory"
)

// Name returns the name of a system's subject, such as "durable: Eilbote".
func (s Setup) Name(system string) string { return string(s) + ": " + system }

// On returns the setup on other servers than the usual single Redis.
func (s Setup) On(server string) Setup { return s + Setup(", "+server) }

// Flavours are the other builds of Redis, on which Eilbote and the floor are measured too.
var Flavours = []struct {
	Name    string
	flavour servers.Flavour
}{{"Redis 8", servers.Redis8}, {"Valkey", servers.Valkey}}

// Subjects returns every system in the setup. Those that are compared follow each other, so that a
// drift of the machine's speed counts little. Each backlog is sized for a round of a few seconds.
func (s Setup) Subjects() []harness.Subject {
	const first, some, all = 1, 3, 0 // rounds
	durable := s == Durable
	size := func(ifDurable, inMemory int) int {
		if durable {
			return ifDurable
		}
		return inMemory
	}
	redis := func(flavour servers.Flavour) func() harness.Server {
		return func() harness.Server { return harness.StartRedis(harness.RedisConfig(flavour, durable)) }
	}
	usual, nats := redis(servers.AnyRedis), func() harness.Server { return harness.StartNATS(durable) }
	cluster := func() harness.Server { return harness.StartCluster(harness.RedisConfig(servers.AnyRedis, durable)) }

	// A backlog takes the same memory with persistence, and in every round.
	memory := schedule{harness.Throughput: all, harness.Memory: first}
	if durable {
		memory = schedule{harness.Throughput: all}
	}
	ours, peer := memory.with(harness.Latency, all), memory.with(harness.Latency, first)
	full := size(50_000, 100_000)

	subjects := []harness.Subject{
		peer.subject(s.Name(Asynq), first, inProcess(usual, openAsynq(8, 20*time.Millisecond), size(3000, 6000))),
		peer.subject(s.Name(BullMQ), first, bullMQ(usual, size(3000, 6000))),
		peer.subject(s.Name(Watermill), all, inProcess(usual, openWatermill(false), size(6000, 10_000))),
		peer.subject(s.Name(WatermillAutopipe), all, inProcess(usual, openWatermill(true), size(8000, 20_000))),
		ours.subject(s.Name(Eilbote), all, inProcess(usual, openEilbote, full)),
		schedule{harness.Throughput: all, harness.Latency: first}.subject(s.Name(JetStream), all, inProcess(nats, openJetStream(durable), size(1500, 60_000))),
		ours.subject(s.Name(Raw), all, inProcess(usual, openRaw, full)),
	}
	for _, f := range Flavours {
		subjects = append(subjects,
			memory.subject(s.On(f.Name).Name(Eilbote), some, inProcess(redis(f.flavour), openEilbote, full)),
			memory.subject(s.On(f.Name).Name(Raw), some, inProcess(redis(f.flavour), openRaw, full)))
	}
	for _, partitions := range Partitions {
		name := s.OnCluster(partitions).Name(Eilbote)
		subjects = append(subjects, schedule{harness.Throughput: all}.subject(name, some, inProcess(cluster, openPartitioned(partitions), size(12_000, 24_000))))
	}
	return subjects
}

func inProcess(start func() harness.Server, open func(harness.Server) (harness.System, error), n int) func(harness.Options) harness.Metrics {
	return func(o harness.Options) harness.Metrics { return harness.Run(o, start, open, n) }
}

// A schedule has a subject's workloads, each with the most rounds that it runs in, or 0 for all.
type schedule map[string]int

func (s schedule) with(workload string, rounds int) schedule {
	more := maps.Clone(s)
	more[workload] = rounds
	return more
}

func (s schedule) subject(name string, rounds int, run func(harness.Options) harness.Metrics) harness.Subject {
	return harness.Subject{Name: name, Rounds: rounds, Run: func(o harness.Options) harness.Metrics {
		o.Workloads = slices.DeleteFunc(slices.Clone(o.Workloads), func(workload string) bool {
			rounds, has := s[workload]
			return !has || !o.Includes(rounds)
		})
		if len(o.Workloads) == 0 {
			return nil
		}
		return run(o)
	}}
}
