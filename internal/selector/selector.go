// Package selector compiles and evaluates JMS message selectors. It knows the
// language and nothing of messages: a Source says what identifiers stand for.
package selector

import (
	"fmt"
	"unicode/utf8"
)

const (
	maxLength = 8 << 10 // of an expression, in bytes
	maxDepth  = 64      // of parentheses, NOTs and signs inside each other
)

// A Kind is the type of a Value.
type Kind uint8

// The kinds of value. Null is also the truth value "unknown".
const (
	Null Kind = iota
	Bool
	Int
	Float
	String
)

// A Value is an operand. Only the field that Kind names is set, and the zero
// Value is NULL.
type Value struct {
	Kind   Kind
	Bool   bool
	Int    int64
	Float  float64
	String string
}

// A Source gives identifiers their values. A missing one is the zero Value.
type Source interface {
	Lookup(identifier string) Value
}

// An Expression is a compiled selector. It is immutable, and the zero
// Expression matches everything.
type Expression struct{ root *node }

// Parse compiles text. A blank text matches everything. A syntax error gives
// its position in characters, counted from 1.
func Parse(text string) (Expression, error) {
	if len(text) > maxLength {
		return Expression{}, fmt.Errorf("the selector has %d bytes: shorten it to %d", len(text), maxLength)
	}
	tokens, err := scan(text)
	if err != nil {
		return Expression{}, err
	}
	p := parser{text: text, tokens: tokens}
	root, err := p.selector()
	return Expression{root}, err
}

// Matches reports whether the expression is TRUE for source; FALSE and unknown
// do not match. It neither fails nor allocates.
func (e Expression) Matches(source Source) bool {
	return e.root == nil || e.root.eval(source).is(true)
}

// syntaxError describes a problem at a byte offset of text.
func syntaxError(text string, offset int, problem string) error {
	position := utf8.RuneCountInString(text[:offset]) + 1
	if offset == len(text) {
		return fmt.Errorf("invalid selector at position %d (the end): %s", position, problem)
	}
	return fmt.Errorf("invalid selector at position %d, near %.24q: %s", position, text[offset:], problem)
}
