package check

import "slices"

// A Story is what a journal says of one message that a stage received.
type Story struct {
	Number int
	Failed []int // the attempts that failed, in order
	Ended  []int // the attempts that ended it as its stage should
	Other  []string
}

// A Journal is what the broker itself has recorded.
type Journal struct {
	Stories map[string][]Story // by stage
	// Entrance is a stage without effects of its own, which a message passes before all others.
	Entrance string
	// Trimmed are the stages whose journals may have dropped the stories of numbers below WholeFrom.
	Trimmed   []string
	WholeFrom int
}

// isWhole reports whether the message ended once, and each attempt before that has failed.
func (s Story) isWhole() bool {
	for i, attempt := range append(slices.Clone(s.Failed), s.Ended...) {
		if attempt != i+1 {
			return false
		}
	}
	return len(s.Ended) == 1 && len(s.Other) == 0
}

// disagreements returns the numbers that do not have one whole story for each of their effects, and no other.
func (j *Journal) disagreements(effects map[string][]int) (numbers []int) {
	type passage struct {
		stage  string
		number int
	}
	untold := map[passage]int{}
	for stage, at := range effects {
		for _, n := range at {
			untold[passage{stage, n}]++
			untold[passage{j.Entrance, n}] = 1
		}
	}
	for stage, stories := range j.Stories {
		for _, s := range stories {
			untold[passage{stage, s.Number}]--
			if !s.isWhole() {
				numbers = append(numbers, s.Number)
			}
		}
	}
	for p, count := range untold {
		dropped := count > 0 && p.number < j.WholeFrom && slices.Contains(j.Trimmed, p.stage)
		if count != 0 && !dropped {
			numbers = append(numbers, p.number)
		}
	}
	return numbers
}
