package main

import (
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/eilbote/eilbote/bench/harness"
	"github.com/eilbote/eilbote/bench/scenarios"
	"github.com/eilbote/eilbote/bench/systems"
)

type results struct {
	names   []string
	samples map[string][]harness.Metrics // one per round
}

// A figure is the median of the rounds, and their range.
type figure struct{ median, least, most float64 }

// get returns NaNs for what was not measured.
func (r *results) get(name, metric string) figure {
	var values []float64
	for _, m := range r.samples[name] {
		if value, ok := m[metric]; ok {
			values = append(values, value)
		}
	}
	if len(values) == 0 {
		return figure{math.NaN(), math.NaN(), math.NaN()}
	}
	slices.Sort(values)
	return figure{values[len(values)/2], values[0], values[len(values)-1]}
}

func (f figure) String() string {
	if math.IsNaN(f.median) {
		return "–"
	}
	return fmt.Sprintf("%s (%s–%s)", number(f.median), number(f.least), number(f.most))
}

// number has three significant digits.
func number(x float64) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(x, 'g', 3, 64), 64)
	text := strconv.FormatFloat(rounded, 'f', -1, 64)
	for i := len(text) - 3; rounded >= 1000 && i > 0; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}

// systemNames are the subjects that ran the shared workloads.
func (r *results) systemNames() []string {
	return slices.DeleteFunc(slices.Clone(r.names), func(name string) bool {
		return name != systems.BullMQ && !slices.ContainsFunc(systems.All, func(s harness.Spec) bool { return s.Name == name })
	})
}

// bestPeer returns the highest median of any peer, or the lowest.
func (r *results) bestPeer(metric string, lowest bool) float64 {
	best := math.NaN()
	for _, name := range r.systemNames() {
		value := r.get(name, metric).median
		if name != systems.Eilbote && name != systems.Raw && (math.IsNaN(best) || (value < best) == lowest) {
			best = value
		}
	}
	return best
}

// print writes Markdown tables.
func (r *results) print(w io.Writer) {
	r.printTargets(w)
	for _, metrics := range [][]string{
		{"send/s", "drain/s", "relay/s", "p50_us", "p99_us", "bytes/msg"},
		{"send.client_us", "send.redis_us", "drain.client_us", "drain.redis_us", "relay.client_us", "relay.redis_us"},
	} {
		header(w, append([]string{"System"}, metrics...)...)
		for _, name := range r.systemNames() {
			cells := []string{name}
			for _, metric := range metrics {
				cells = append(cells, r.get(name, metric).String())
			}
			row(w, cells...)
		}
	}
	header(w, "Scenario", "Measure", "Median (range)")
	for _, name := range r.names {
		if !slices.Contains(r.systemNames(), name) {
			for _, metric := range slices.Sorted(maps.Keys(r.samples[name][0])) {
				row(w, name, metric, r.get(name, metric).String())
			}
		}
	}
}

func (r *results) printTargets(w io.Writer) {
	header(w, "Workload", "Eilbote", "Must reach", "Verdict")
	target := func(workload string, value, must float64, ceiling bool, unit string) {
		if math.IsNaN(value) {
			return
		}
		bound, verdict := "at least ", "met"
		if ceiling {
			bound = "at most "
		}
		if (ceiling && value > must) || (!ceiling && value < must) {
			verdict = "MISSED"
		}
		row(w, workload, number(value)+unit, bound+number(must), verdict)
	}
	ours := func(metric string) float64 { return r.get(systems.Eilbote, metric).median }
	bills := func(name string) float64 { return r.get(name, "bills/s").median }
	drain := func(s scenarios.Scenario) float64 { return r.get(s.Name, "drain/s").median }
	target("Send, 64 goroutines", ours("send/s")/r.bestPeer("send/s", false), 1, false, " × best peer")
	target("Drain a backlog", ours("drain/s")/r.bestPeer("drain/s", false), 3, false, " × best peer")
	target("Relay", ours("relay/s")/r.bestPeer("relay/s", false), 3, false, " × best peer")
	target("Latency at 500 a second, p50", ours("p50_us")/r.get(systems.Raw, "p50_us").median, 2, true, " × raw")
	target("Latency at 500 a second, p99", ours("p99_us")/r.get(systems.Raw, "p99_us").median, 2, true, " × raw")
	target("Redis memory per message", ours("bytes/msg"), 420, true, " bytes")
	target("An idle listener", r.get(scenarios.Idle.Name, "round trips/s").median, 5, true, " round trips a second")
	target("SQL handler on PostgreSQL", bills(scenarios.SQLHandler)/bills(scenarios.InsertAlone), 0.4, false, " × the insert alone")
	target("Batch handler of 100", bills(scenarios.SQLBatches)/bills(scenarios.SQLHandler), 3, false, " × the single handler")
	target("Backlog of 1,000,000", drain(scenarios.Backlogs[1])/drain(scenarios.Backlogs[0]), 0.8, false, " × the rate at 100,000")
	target("Longest script with that backlog", r.get(scenarios.Backlogs[1].Name, "longest script, ms").most, 50, true, " ms")
}

func header(w io.Writer, cells ...string) {
	fmt.Fprintln(w)
	row(w, cells...)
	row(w, slices.Repeat([]string{"---"}, len(cells))...)
}

func row(w io.Writer, cells ...string) { fmt.Fprintln(w, "| "+strings.Join(cells, " | ")+" |") }
