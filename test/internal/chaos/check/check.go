// Package check compares what was sent with what took effect. It knows nothing of Eilbote.
package check

import (
	"fmt"
	"slices"
	"time"
)

// A Verdict is what a sender was told.
type Verdict string

// The verdicts.
const (
	Accepted Verdict = "accepted" // must take effect once
	Refused  Verdict = "refused"  // must take no effect
	Unknown  Verdict = "unknown"  // either of those; also if the sender died before it knew
)

// A Send is one attempt to send a message.
type Send struct {
	Number  int // unique; within a group, a higher one was sent after the verdict on a lower one
	Group   string
	Verdict Verdict
	Stages  []string   // where the message takes effect
	Paths   [][]string // the series of steps that its saga may take, if it has one
}

// A History is everything that a run has left behind.
type History struct {
	Sends   []Send
	Effects map[string][]int   // by stage, the numbers in order of effect
	Stored  map[int]bool       // the numbers that a broker or an outbox still holds
	Journal *Journal           // nil if there is none
	Sagas   map[int][]SagaStep // by number, in order of effect

	Ticks    Ticks
	Starts   map[string][]time.Time // by group, when the handlers of a listener with a rate for each group started
	Interval time.Duration          // which that rate puts between two starts
}

// A Report lists the numbers of the messages that broke a guarantee, each in ascending order.
type Report struct {
	Verdicts   map[Verdict]int
	Lost       []int // an effect is missing, and the message is nowhere
	Duplicated []int // took effect twice at one stage
	OutOfOrder []int // took effect after a later message of its group
	Stuck      []int // still stored
	Phantom    []int // took effect although it was refused, never sent, or not meant for that stage

	Stories int   // in the journal
	Mistold []int // the journal disagrees with the effects

	Ticks      int      // that took effect
	WrongTicks []int    // the Unix times of ticks that are missing, repeated, out of order or not on the second
	TooFast    []string // the groups that exceeded their rate

	Sagas      int   // that took a step
	WrongSagas []int // a step is missing, repeated, out of turn or not meant to run
}

// Check judges a history. A message of unknown fate must take effect at all its stages or at none, and may
// arrive after later messages of its group.
func Check(h History) Report {
	r := Report{Verdicts: map[Verdict]int{}, Ticks: len(h.Ticks.Times), WrongTicks: h.Ticks.wrong(), TooFast: tooFast(h.Starts, h.Interval)}
	sends := make(map[int]Send, len(h.Sends))
	for _, s := range h.Sends {
		sends[s.Number] = s
		r.Verdicts[s.Verdict]++
	}
	reached := map[int]int{} // how many of its stages
	for stage, numbers := range h.Effects {
		for n := range r.checkStage(stage, numbers, sends) {
			reached[n]++
		}
	}
	for _, s := range h.Sends {
		if n := s.Number; (s.Verdict == Accepted || reached[n] > 0) && reached[n] < len(s.Stages) && !h.Stored[n] {
			r.Lost = append(r.Lost, n)
		}
	}
	r.Sagas, r.WrongSagas = len(h.Sagas), wrongSagas(sends, reached, h.Sagas)
	for n := range h.Stored {
		r.Stuck = append(r.Stuck, n)
	}
	if h.Journal != nil {
		r.Mistold = h.Journal.disagreements(h.Effects)
		for _, stories := range h.Journal.Stories {
			r.Stories += len(stories)
		}
	}
	for _, list := range []*[]int{&r.Lost, &r.Duplicated, &r.OutOfOrder, &r.Stuck, &r.Phantom, &r.Mistold, &r.WrongSagas} {
		slices.Sort(*list)
		*list = slices.Compact(*list)
	}
	return r
}

// checkStage returns the numbers that rightly took effect at a stage.
func (r *Report) checkStage(stage string, numbers []int, sends map[int]Send) map[int]bool {
	seen, latest := map[int]bool{}, map[string]int{}
	for _, n := range numbers {
		s := sends[n]
		switch {
		case s.Verdict == Refused || !slices.Contains(s.Stages, stage):
			r.Phantom = append(r.Phantom, n)
			continue
		case seen[n]:
			r.Duplicated = append(r.Duplicated, n)
		case s.Group == "":
		case n >= latest[s.Group]:
			latest[s.Group] = n
		case s.Verdict == Accepted:
			r.OutOfOrder = append(r.OutOfOrder, n)
		}
		seen[n] = true
	}
	return seen
}

// Clean reports whether every guarantee held.
func (r Report) Clean() bool {
	return len(r.Lost)+len(r.Duplicated)+len(r.OutOfOrder)+len(r.Stuck)+len(r.Phantom)+len(r.Mistold)+len(r.WrongTicks)+len(r.TooFast)+len(r.WrongSagas) == 0
}

// String gives the counts, and the first few numbers of each kind of failure.
func (r Report) String() string {
	return fmt.Sprintf("%d accepted, %d unknown, %d refused: %s, %s, %s, %s, %s; %d in the journal: %s; %d ticks: %s; %s; %d sagas: %s",
		r.Verdicts[Accepted], r.Verdicts[Unknown], r.Verdicts[Refused],
		count(r.Lost, "lost"), count(r.Duplicated, "duplicated"), count(r.OutOfOrder, "out of order"),
		count(r.Stuck, "stuck"), count(r.Phantom, "phantom"), r.Stories, count(r.Mistold, "mistold"),
		r.Ticks, count(r.WrongTicks, "wrong"), count(r.TooFast, "groups too fast"), r.Sagas, count(r.WrongSagas, "wrong"))
}

func count[T any](numbers []T, what string) string {
	if len(numbers) == 0 {
		return "0 " + what
	}
	return fmt.Sprintf("%d %s (first: %v)", len(numbers), what, numbers[:min(5, len(numbers))])
}
