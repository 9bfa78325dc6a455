// Package harness runs the same workloads against any queue, and checks every count.
package harness

import "context"

var ctx = context.Background()

// A Subject is something to measure. Run starts the servers that it needs, and panics if anything fails.
type Subject struct {
	Name   string
	Rounds int // the most rounds that it takes part in, or 0 for all
	Run    func(Options) Metrics
}

// Options are those of one run of a subject.
type Options struct {
	Round     int  // from 0
	Repeat    bool // measure in later rounds all that the first one does
	Shrink    int
	Workloads []string
}

// Size divides a size by Shrink, down to 1.
func (o Options) Size(n int) int { return max(1, n/o.Shrink) }

// Includes reports whether this round runs something that is limited to so many rounds. 0 is no limit.
func (o Options) Includes(rounds int) bool { return rounds == 0 || o.Round < rounds || o.Repeat }

// Metrics maps a name such as "send/s" to its value.
type Metrics map[string]float64

// Must panics on err. A benchmark that hit an error has no result.
func Must(err error) {
	if err != nil {
		panic(err)
	}
}
