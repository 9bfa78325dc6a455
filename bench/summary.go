package main

import (
	"math"

	"github.com/eilbote/eilbote/bench/scenarios"
	"github.com/eilbote/eilbote/bench/systems"
)

// summary has Eilbote's headline figures. Each ratio is taken within a round.
func (r *results) summary() string {
	return section("Summary", r.ratios(systems.Durable, "Eilbote, durable"), r.ratios(systems.InMemory, "Eilbote, in memory"), r.headlines())
}

// eachWorkload returns a figure for send, drain and relay.
func eachWorkload(figure func(workload string) series) []series {
	return []series{figure("send"), figure("drain"), figure("relay")}
}

func (r *results) ratios(setup systems.Setup, title string) *table {
	t := newTable(title, "Send", "Drain", "Relay")
	ours := func(label, suffix string) {
		t.add(label, eachWorkload(func(w string) series { return r.get(setup.Name(systems.Eilbote), w+suffix) })...)
	}
	against := func(label, system string, others ...string) {
		t.add(label, eachWorkload(func(w string) series {
			best := r.get(setup.Name(system), w+"/s")
			for _, other := range others {
				best = best.combine(r.get(setup.Name(other), w+"/s"), math.Max)
			}
			return r.get(setup.Name(systems.Eilbote), w+"/s").over(best)
		})...)
	}
	ours("Messages a second", "/s")
	against("× JetStream", systems.JetStream)
	against("× the faster Watermill", systems.Watermill, systems.WatermillAutopipe)
	against("× asynq", systems.Asynq)
	against("× BullMQ", systems.BullMQ)
	against("× raw", systems.Raw)
	ours("CPU per message in the client, µs", ".client_us")
	ours("CPU per message in Redis, µs", ".server_us")
	ours("Allocations per message", ".allocations")
	return t
}

func (r *results) headlines() *table {
	t := newTable("Eilbote, Redis in memory", "Figure")
	ours := func(metric string) series { return r.get(systems.InMemory.Name(systems.Eilbote), metric) }
	overRaw := func(metric string) series {
		return ours(metric).over(r.get(systems.InMemory.Name(systems.Raw), metric))
	}
	bills := func(name string) series { return r.get(name, "bills/s") }
	drain := func(name string) series { return r.get(name, "drain/s") }

	t.add("1,000 ordered groups, × a plain drain", drain(scenarios.Groups).over(ours("drain/s")))
	t.add("SQL handler on PostgreSQL, × the insert alone", bills(scenarios.SQLHandler).over(bills(scenarios.InsertAlone)))
	t.add("SQL handler, × River", bills(scenarios.SQLHandler).over(bills(scenarios.River)))
	t.add("Batch handler of 100, × the single handler", bills(scenarios.SQLBatches).over(bills(scenarios.SQLHandler)))
	t.add("Latency at 500 a second, p50, × raw", overRaw("p50_us"))
	t.add("Latency at 500 a second, p99, × raw", overRaw("p99_us"))
	t.add("Redis memory per message, bytes", ours("bytes/msg"))
	t.add("An idle listener, round trips a second", r.get(scenarios.Idle, "round trips/s"))
	t.add("Backlog of 1,000,000, × the rate at 100,000", drain(scenarios.LongBacklog).over(drain(scenarios.ShortBacklog)))
	t.add("Longest script with that backlog, ms", r.get(scenarios.LongBacklog, "longest script, ms"))
	return t
}
