package selector

import (
	"maps"
	"slices"
)

// A Filter is an Expression over subjects of type M. The zero Filter matches everything.
type Filter[M any] struct {
	expression Expression
	view       View[M]
}

// A View presents subjects to a Filter. Unlike a function, it leaves the Filter comparable.
type View[M any] interface {
	Of(subject M) Source
}

// NewFilter returns the filter that evaluates an expression on the view of each subject.
func NewFilter[M any](e Expression, view View[M]) Filter[M] { return Filter[M]{e, view} }

// Matches reports whether the expression is TRUE for a subject.
func (f *Filter[M]) Matches(subject M) bool {
	return f.view == nil || f.expression.Matches(f.view.Of(subject))
}

func (f *Filter[M]) unwrap() *Filter[M] { return f } //nolint:unused // NewIndex calls it through Holder

// A Holder is a pointer to a Filter, or to a struct that embeds one. A nil one matches everything.
type Holder[M any] interface {
	comparable
	unwrap() *Filter[M]
}

// A term is an identifier with a value. Integers are converted, because 1 equals 1.0.
type term struct {
	identifier string
	value      Value
}

func newTerm(identifier string, v Value) term {
	if v.Kind == Int {
		v = Value{Kind: Float, Float: v.asFloat()}
	}
	return term{identifier, v}
}

// An Index narrows down which of many unions of filters match a subject. It rules out
// those that need an identifier to have other values, through = or IN.
type Index[M any] struct {
	view        View[M]
	identifiers []string
	needing     map[term][]int
	others      []int // the unions that no term rules out
}

// NewIndex indexes unions whose filters have the same view. An empty union matches everything.
func NewIndex[M any, H Holder[M], U ~[]H](unions []U) *Index[M] {
	x := &Index[M]{needing: map[term][]int{}}
	roots, uses := make([]*node, len(unions)), map[term]int{}
	var none H
	for i, union := range unions {
		for _, holder := range union {
			if holder == none || holder.unwrap().expression.root == nil {
				roots[i] = nil
				break
			}
			f := holder.unwrap()
			x.view, roots[i] = f.view, either(roots[i], f.expression.root)
		}
		roots[i].count(uses)
	}
	identifiers := map[string]bool{}
	for i, root := range roots {
		terms, _ := root.needs(uses)
		if terms == nil {
			x.others = append(x.others, i)
		}
		for _, t := range terms {
			x.needing[t], identifiers[t.identifier] = append(x.needing[t], i), true
		}
	}
	x.identifiers = slices.Collect(maps.Keys(identifiers))
	return x
}

// Candidates returns, in order, the positions of the unions that may match a subject.
// The caller must not change the slice.
func (x *Index[M]) Candidates(subject M) []int {
	var found []int
	for _, identifier := range x.identifiers {
		found = append(found, x.needing[newTerm(identifier, x.view.Of(subject).Lookup(identifier))]...)
	}
	if found == nil {
		return x.others
	}
	found = append(found, x.others...)
	slices.Sort(found)
	return slices.Compact(found)
}

func either(left, right *node) *node {
	if left == nil {
		return right
	}
	return &node{op: opOr, left: left, right: right}
}

// terms returns those of a comparison with = or IN, of which one must hold for it to be TRUE.
func (n *node) terms() (terms []term) {
	switch {
	case n.op == opEqual && n.left.op == opIdentifier && n.right.op == opLiteral:
		return []term{newTerm(n.left.identifier, n.right.value)}
	case n.op == opEqual && n.left.op == opLiteral && n.right.op == opIdentifier:
		return []term{newTerm(n.right.identifier, n.left.value)}
	}
	for text := range n.among {
		terms = append(terms, term{n.left.identifier, Value{Kind: String, String: text}})
	}
	return terms
}

// count adds the terms that needs may choose from to uses.
func (n *node) count(uses map[term]int) {
	switch {
	case n == nil:
	case n.op == opAnd || n.op == opOr:
		n.left.count(uses)
		n.right.count(uses)
	default:
		for _, t := range n.terms() {
			uses[t]++
		}
	}
}

// needs returns terms of which one must hold for n to be TRUE, or nil, and how often they
// are used. Of the two sides of AND it chooses the rarer, which rules out more.
func (n *node) needs(uses map[term]int) (terms []term, used int) {
	if n == nil {
		return nil, 0
	}
	if n.op != opAnd && n.op != opOr {
		terms = n.terms()
		for _, t := range terms {
			used += uses[t]
		}
		return terms, used
	}
	left, leftUsed := n.left.needs(uses)
	right, rightUsed := n.right.needs(uses)
	switch {
	case n.op == opOr && (left == nil || right == nil):
		return nil, 0
	case n.op == opOr:
		return append(left, right...), leftUsed + rightUsed
	case left == nil || (right != nil && rightUsed < leftUsed):
		return right, rightUsed
	default:
		return left, leftUsed
	}
}
