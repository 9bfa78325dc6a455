package main

import (
	"strings"
	"testing"

	"github.com/eilbote/eilbote/bench/harness"
	"github.com/eilbote/eilbote/bench/systems"
)

func TestRatiosAreTakenWithinARound(t *testing.T) {
	r := newResults(3, 1)
	for system, rates := range map[string][]float64{
		systems.Eilbote:           {100, 200, 900},
		systems.JetStream:         {10, 100, 300}, // the ratio of the medians would be 2
		systems.Watermill:         {50, 20, 100},
		systems.WatermillAutopipe: {25, 50, 150},
		systems.Asynq:             {20},
	} {
		for round, rate := range rates {
			r.add(systems.Durable.Name(system), round, harness.Metrics{"send/s": rate})
		}
	}
	want := `
| Messages a second | 200 (100–900) | – | – |
| × JetStream | 3 (2–10) | – | – |
| × the faster Watermill | 4 (2–6) | – | – |
| × asynq | 5 | – | – |
`
	if got := r.summary(); !strings.HasSuffix(got, want) {
		t.Errorf("the summary is%s\nwant it to end with%s", got, want)
	}
}
