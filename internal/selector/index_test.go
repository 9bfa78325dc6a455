package selector_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eilbote/eilbote/internal/selector"
)

type values map[string]selector.Value

func (v values) Lookup(identifier string) selector.Value { return v[identifier] }

type view struct{}

func (view) Of(v values) selector.Source { return v }

type union []*selector.Filter[values]

func compile(t *testing.T, texts ...string) (u union) {
	t.Helper()
	for _, text := range texts {
		e, err := selector.Parse(text)
		require.NoError(t, err, text)
		u = append(u, new(selector.NewFilter[values](e, view{})))
	}
	return u
}

func text(s string) selector.Value { return selector.Value{Kind: selector.String, String: s} }

func TestAnIndexLeavesOnlyTheFiltersThatNameTheRarestValue(t *testing.T) {
	var unions []union
	for n := range 1000 {
		unions = append(unions, compile(t, fmt.Sprintf("kind = 'order' AND customer IN ('c%d', 'd%[1]d') AND total > 5", n)))
	}
	unions = append(unions, compile(t, "total > 5"), nil, union{nil}, compile(t, "customer = 'x'", ""))
	index := selector.NewIndex[values](unions)
	require.Equal(t, []int{7, 1000, 1001, 1002, 1003}, index.Candidates(values{"kind": text("order"), "customer": text("d7")}))
	require.Equal(t, []int{1000, 1001, 1002, 1003}, index.Candidates(values{}))
}

func TestAnIndexRulesOutNoFilterThatMatches(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	var condition func(depth int) string
	condition = func(depth int) string {
		if depth > 0 {
			return fmt.Sprintf("%s(%s %s %s)", pick("", "", "NOT "), condition(depth-1), pick("AND", "OR"), condition(random.IntN(depth)))
		}
		return fmt.Sprintf(pick("%s = 1", "1.0 = %s", "%s = -1", "%s = 0", "%s = 'x'", "%s = TRUE", "%s", "%s <> 1", "%s = a",
			"%s IN ('x', 'y')", "%s NOT IN ('x')", "%s LIKE 'x%%'", "%s IS NULL", "%s + 1 = 2"), pick("a", "b"))
	}
	var unions []union
	for range 1000 {
		unions = append(unions, compile(t, condition(random.IntN(3)), condition(0))[:1+random.IntN(2)])
	}
	index := selector.NewIndex[values](unions)
	all := []selector.Value{
		{}, text("x"), text("y"), {Kind: selector.Bool, Bool: true},
		{Kind: selector.Int}, {Kind: selector.Int, Int: 1}, {Kind: selector.Int, Int: -1}, {Kind: selector.Float, Float: 1},
	}
	for _, a := range all {
		for _, b := range all {
			subject := values{"a": a, "b": b}
			candidates := index.Candidates(subject)
			require.Less(t, len(candidates), len(unions))
			for i, u := range unions {
				if slices.ContainsFunc(u, func(f *selector.Filter[values]) bool { return f.Matches(subject) }) {
					require.True(t, slices.Contains(candidates, i), "union %d on %v", i, subject)
				}
			}
		}
	}
}
