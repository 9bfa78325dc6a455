package check

import "slices"

// A SagaStep is the row that one step of a saga has written.
type SagaStep struct {
	Name    string
	Earlier int // how many steps the instance's state had counted before it
}

// wrongSagas returns the numbers whose saga did not take one of its paths from start to end, with
// a state that has counted each step once. A message that took no effect has no saga.
func wrongSagas(sends map[int]Send, reached map[int]int, sagas map[int][]SagaStep) (numbers []int) {
	for n := range sagas {
		if len(sends[n].Paths) == 0 || reached[n] == 0 {
			numbers = append(numbers, n)
		}
	}
	for n, s := range sends {
		follows := func(path []string) bool { return isPath(sagas[n], path) }
		if len(s.Paths) > 0 && reached[n] > 0 && !slices.ContainsFunc(s.Paths, follows) {
			numbers = append(numbers, n)
		}
	}
	return numbers
}

func isPath(steps []SagaStep, path []string) bool {
	if len(steps) != len(path) {
		return false
	}
	for i, name := range path {
		if steps[i] != (SagaStep{Name: name, Earlier: i}) {
			return false
		}
	}
	return true
}
