package main

import (
	"fmt"
	"io"
	"maps"
	"math"
	"runtime"
	"slices"
	"strings"

	"github.com/eilbote/eilbote/bench/scenarios"
	"github.com/eilbote/eilbote/bench/systems"
)

var (
	setups = []systems.Setup{systems.Durable, systems.InMemory}
	// shown is the order of the systems in tables and in the chart.
	shown = []string{systems.Eilbote, systems.JetStream, systems.WatermillAutopipe, systems.Watermill, systems.Asynq, systems.BullMQ, systems.Raw}
)

// print writes Markdown, with the headings and tables of docs/performance.md.
func (r *results) print(w io.Writer) {
	fmt.Fprintf(w, "%s on %s/%s, %d cores. Rounds: %d. A figure is their median, with their range.\n",
		runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), r.rounds)
	fmt.Fprintln(w, "One without a range is of one round: slow subjects run in the first one or three only, unless -repeat is given.")
	if r.shrink > 1 {
		fmt.Fprintf(w, "All sizes are divided by %d, whatever the labels say.\n", r.shrink)
	}
	leftOut := newTable("Subject", "Why")
	for _, name := range slices.Sorted(maps.Keys(r.leftOut)) {
		leftOut.addText(name, r.leftOut[name])
	}
	fmt.Fprint(w, r.summary(), r.systems("Durable", systems.Durable), r.systems("In memory", systems.InMemory),
		r.flavours(), r.fleet(), r.cluster(), r.scenarios(), section("Left out or failed", leftOut))
}

func (r *results) all(subject string, metrics ...string) (figures []series) {
	for _, metric := range metrics {
		figures = append(figures, r.get(subject, metric))
	}
	return figures
}

func (r *results) systems(heading string, setup systems.Setup) string {
	rates := newTable("System", "Sends a second", "Drained a second", "Relayed a second", "p50, µs", "p99, µs", "Bytes per message")
	metrics := []string{"send/s", "drain/s", "relay/s", "p50_us", "p99_us", "bytes/msg"}
	if setup == systems.Durable {
		rates.titles, metrics = rates.titles[:len(rates.titles)-1], metrics[:len(metrics)-1]
	}
	cpu := newTable("CPU per message, µs", "Send, client", "Send, server", "Drain, client", "Drain, server", "Relay, client", "Relay, server")
	for _, system := range shown {
		rates.add(system, r.all(setup.Name(system), metrics...)...)
		cpu.add(system, r.all(setup.Name(system),
			"send.client_us", "send.server_us", "drain.client_us", "drain.server_us", "relay.client_us", "relay.server_us")...)
	}
	return section(heading, rates, cpu)
}

func (r *results) flavours() string {
	rates := newTable("Subject", "Sends a second", "Drained a second", "Relayed a second", "Bytes per message")
	cpu := newTable("Server's CPU per message, µs", "Send", "Drain", "Relay")
	ratios := newTable("Rate, × that on Redis 7", "Send", "Drain", "Relay")
	for _, setup := range setups {
		for _, flavour := range systems.Flavours {
			for _, system := range []string{systems.Eilbote, systems.Raw} {
				name := setup.On(flavour.Name).Name(system)
				rates.add(name, r.all(name, "send/s", "drain/s", "relay/s", "bytes/msg")...)
				cpu.add(name, eachWorkload(func(w string) series { return r.get(name, w+".server_us") })...)
				ratios.add(name, eachWorkload(func(w string) series { return r.get(name, w+"/s").over(r.get(setup.Name(system), w+"/s")) })...)
			}
		}
	}
	return section("Redis 8 and Valkey", rates, cpu, ratios)
}

// cases has a row for each case of a scenario.
func cases[T int | string](r *results, t *table, scenario string, rows []T, metrics ...string) *table {
	for _, which := range rows {
		var figures []series
		for _, metric := range metrics {
			figures = append(figures, r.get(scenario, scenarios.Case(which, metric)))
		}
		t.add(fmt.Sprint(which), figures...)
	}
	return t
}

func (r *results) fleet() string {
	const commands, micros, idle, core = "Commands per message", "Redis's CPU per message, µs", "Idle commands a second", "Idle, % of a core"
	return section("A growing fleet",
		cases(r, newTable("Clients on one queue", commands, micros, idle, core, "Commands per message, with idle traffic"),
			scenarios.IdleClients, scenarios.ClientCounts,
			"commands/message", "µs/message", "idle commands/s", "idle % of a core", "commands/message with idle"),
		cases(r, newTable("Broadcast listeners", idle, "For each listener", core),
			scenarios.Broadcasts, scenarios.ListenerCounts, "idle commands/s", "idle commands/s/listener", "idle % of a core"),
		cases(r, newTable("Subscriptions, of which one matches", commands, micros, idle, core),
			scenarios.WideTopic, scenarios.SubscriptionCounts, "commands/message", "µs/message", "idle commands/s", "idle % of a core"),
		cases(r, newTable("Before 20,000 tiny messages", commands, micros, "Seconds"),
			scenarios.LargeMessage, []string{scenarios.NoneBefore, scenarios.LargeBefore}, "commands/message", "µs/message", "s"))
}

// cluster also calculates the size of a cluster for a million messages a second, each sent and consumed once.
func (r *results) cluster() string {
	const load = 0.5 // of a core
	rates := newTable("Three shards", "Sends a second", "Drained a second", "Relayed a second")
	cpu := newTable("Redis's CPU per message, µs", "Shard 1", "Shard 2", "Shard 3", "Mean")
	sizing := newTable("Calculated", "Redis's CPU to send and drain, µs", "Messages a second for a shard at half a core", "Shards for a million", "Cores for its clients")
	size := func(label, name string) {
		each := func(side string) float64 { return r.get(name, "send."+side).plus(r.get(name, "drain."+side)).median() }
		redis := each("server_us")
		sizing.addText(label, number(redis), number(load*1e6/redis), number(math.Ceil(redis/load)), number(math.Ceil(each("client_us"))))
	}
	for _, setup := range setups {
		size(string(setup)+", one server", setup.Name(systems.Eilbote))
		for _, partitions := range systems.Partitions {
			name, label := setup.OnCluster(partitions).Name(systems.Eilbote), fmt.Sprintf("%s, %d partitions", setup, partitions)
			rates.add(label, r.all(name, "send/s", "drain/s", "relay/s")...)
			for _, w := range []string{"send", "drain", "relay"} {
				cpu.add(label+": "+w, r.all(name, w+".shard1_us", w+".shard2_us", w+".shard3_us", w+".server_us")...)
			}
			size(label, name)
		}
	}
	return section("What a shard carries", rates, cpu) + section("Sizing a cluster for a million messages a second", sizing)
}

// scenarios lists the figures of those that have no table of their own.
func (r *results) scenarios() string {
	t := newTable("Scenario", "Figures")
	for _, s := range scenarios.All {
		if r.samples[s.Name] == nil || strings.HasPrefix(s.Name, "fleet:") {
			continue
		}
		var figures []string
		for _, metric := range slices.Sorted(maps.Keys(r.samples[s.Name][0])) {
			figures = append(figures, metric+": "+r.get(s.Name, metric).String())
		}
		t.addText(s.Name, strings.Join(figures, "; "))
	}
	return section("Scenarios", t)
}
