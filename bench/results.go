package main

import (
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/eilbote/eilbote/bench/harness"
)

type results struct {
	rounds, shrink int
	samples        map[string][]harness.Metrics // by subject and round
	leftOut        map[string]string            // why, by subject
}

func newResults(rounds, shrink int) *results {
	return &results{rounds, shrink, map[string][]harness.Metrics{}, map[string]string{}}
}

func (r *results) add(subject string, round int, m harness.Metrics) {
	if r.samples[subject] == nil {
		r.samples[subject] = make([]harness.Metrics, r.rounds)
	}
	r.samples[subject][round] = m
}

// A series has a value for each round, which is NaN if that round did not measure it.
type series []float64

func (r *results) get(subject, metric string) series {
	s := slices.Repeat(series{math.NaN()}, r.rounds)
	for round, m := range r.samples[subject] {
		if value, ok := m[metric]; ok {
			s[round] = value
		}
	}
	return s
}

// combine applies f round by round.
func (s series) combine(other series, f func(a, b float64) float64) series {
	combined := make(series, len(s))
	for round := range s {
		combined[round] = f(s[round], other[round])
	}
	return combined
}

func (s series) over(other series) series {
	return s.combine(other, func(a, b float64) float64 { return a / b })
}

func (s series) plus(other series) series {
	return s.combine(other, func(a, b float64) float64 { return a + b })
}

// measured returns the values that are numbers, sorted.
func (s series) measured() []float64 {
	values := slices.DeleteFunc(slices.Clone(s), func(x float64) bool { return math.IsNaN(x) || math.IsInf(x, 0) })
	slices.Sort(values)
	return values
}

// median is NaN if nothing was measured.
func (s series) median() float64 {
	values := s.measured()
	if len(values) == 0 {
		return math.NaN()
	}
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

// String is the median, and the range if there are several rounds.
func (s series) String() string {
	values := s.measured()
	if len(values) < 2 {
		return number(s.median())
	}
	return fmt.Sprintf("%s (%s–%s)", number(s.median()), number(values[0]), number(values[len(values)-1]))
}

const unmeasured = "–"

// number has three significant digits.
func number(x float64) string {
	if math.IsNaN(x) {
		return unmeasured
	}
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(x, 'g', 3, 64), 64)
	text := strconv.FormatFloat(rounded, 'f', -1, 64)
	for i := len(text) - 3; rounded >= 1000 && i > 0; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}
