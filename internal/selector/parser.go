package selector

import (
	"fmt"
	"math"
	"slices"
	"unicode/utf8"
)

// A parser descends this grammar, one method to a rule:
//
//	selector  = [ or ]
//	or        = and { OR and }
//	and       = not { AND not }
//	not       = NOT not | predicate
//	predicate = sum [ comparator sum | [NOT] BETWEEN sum AND sum | IS [NOT] NULL
//	                | [NOT] IN ( string { , string } ) | [NOT] LIKE string [ESCAPE string] ]
//	sum       = product { (+|-) product }
//	product   = signed { (*|/) signed }
//	signed    = (+|-) signed | primary
//	primary   = literal | identifier | ( or )
//
// The first failure sticks and drops the remaining tokens, so that every rule
// returns promptly without checking for it.
type parser struct {
	text   string
	tokens []token // the unread ones; the final tokenEnd is never consumed
	depth  int
	err    error
}

var operators = map[string]operator{
	"OR": opOr, "AND": opAnd,
	"=": opEqual, "<>": opNotEqual, "<": opLess, "<=": opLessOrEqual, ">": opGreater, ">=": opGreaterOrEqual,
	"+": opAdd, "-": opSubtract, "*": opMultiply, "/": opDivide,
}

var comparators = []string{"=", "<>", "<", "<=", ">", ">="}

func (p *parser) selector() (*node, error) {
	if p.peek().kind == tokenEnd {
		return nil, nil
	}
	root := p.or()
	switch {
	case p.at(")"):
		p.failHere("this ) closes nothing")
	case p.peek().kind != tokenEnd:
		p.failHere("expected an operator, such as = or AND, or the end")
	}
	p.condition(root)
	if p.err != nil {
		return nil, p.err
	}
	return root, nil
}

func (p *parser) or() *node      { return p.chain(p.and, p.condition, "OR") }
func (p *parser) and() *node     { return p.chain(p.not, p.condition, "AND") }
func (p *parser) sum() *node     { return p.chain(p.product, p.number, "+", "-") }
func (p *parser) product() *node { return p.chain(p.signed, p.number, "*", "/") }

// chain parses operands joined by left-associative symbols, and checks each.
func (p *parser) chain(operand func() *node, check func(*node) *node, symbols ...string) *node {
	left := operand()
	for p.at(symbols...) {
		check(left)
		op := operators[p.next().text]
		left = binary(op, left, check(operand()))
	}
	return left
}

func (p *parser) not() *node {
	if !p.at("NOT") {
		return p.predicate()
	}
	offset := p.peek().offset
	return &node{op: opNot, offset: offset, left: p.condition(p.nested(p.not))}
}

func (p *parser) predicate() *node {
	left := p.sum()
	if p.at(comparators...) {
		return p.comparison(left)
	}
	if p.accept("IS") {
		return p.isNull(left)
	}
	negated := p.accept("NOT")
	switch {
	case p.accept("BETWEEN"):
		return p.between(left, negated)
	case p.accept("IN"):
		return negate(p.in(left), negated)
	case p.accept("LIKE"):
		return negate(p.like(left), negated)
	case negated:
		p.failHere("expected BETWEEN, IN or LIKE after NOT; to test for a value, write IS NOT NULL")
	}
	return left
}

func (p *parser) comparison(left *node) *node {
	op := operators[p.next().text]
	right := p.sum()
	if op != opEqual && op != opNotEqual {
		p.number(left)
		p.number(right)
	}
	if p.at(comparators...) {
		p.failHere("comparisons do not chain: join them with AND, or use BETWEEN")
	}
	return binary(op, left, right)
}

func (p *parser) isNull(subject *node) *node {
	p.identifier(subject, "IS NULL")
	negated := p.accept("NOT")
	p.expect("NULL", "expected NULL or NOT NULL after IS")
	return negate(&node{op: opIsNull, offset: subject.offset, left: subject}, negated)
}

// between expands to the two comparisons by which JMS defines it.
func (p *parser) between(subject *node, negated bool) *node {
	p.number(subject)
	low := p.number(p.sum())
	p.expect("AND", "expected AND and the upper bound of BETWEEN")
	high := p.number(p.sum())
	if negated {
		return binary(opOr, binary(opLess, subject, low), binary(opGreater, subject, high))
	}
	return binary(opAnd, binary(opGreaterOrEqual, subject, low), binary(opLessOrEqual, subject, high))
}

func (p *parser) in(subject *node) *node {
	p.identifier(subject, "IN")
	p.expect("(", "expected a list in parentheses, such as ('a', 'b')")
	set := map[string]bool{}
	for more := true; more; more = p.accept(",") {
		set[p.quoted("expected a string in single quotes: IN takes only strings").text] = true
	}
	p.expect(")", "expected a comma, or ) to close the list")
	return &node{op: opTest, offset: subject.offset, left: subject, among: set, test: func(s string) bool { return set[s] }}
}

func (p *parser) like(subject *node) *node {
	p.identifier(subject, "LIKE")
	text := p.quoted("expected a pattern in single quotes")
	escape := noEscape
	if p.accept("ESCAPE") {
		const problem = "expected one character in single quotes after ESCAPE"
		t := p.quoted(problem)
		if utf8.RuneCountInString(t.text) != 1 {
			p.fail(t.offset, problem)
		}
		escape, _ = utf8.DecodeRuneInString(t.text)
	}
	compiled, err := compilePattern(text.text, escape)
	if err != nil {
		p.fail(text.offset, err.Error())
	}
	return &node{op: opTest, offset: subject.offset, left: subject, test: compiled.matches}
}

func (p *parser) signed() *node {
	if !p.at("+", "-") {
		return p.primary()
	}
	sign := p.peek()
	factor := &node{offset: sign.offset, value: Value{Kind: Int, Int: 1}}
	if sign.text == "-" {
		factor.value.Int = -1
		// The smallest integer has no positive counterpart to negate.
		if t := p.tokens[1]; t.kind == tokenInteger && t.integer == -math.MinInt64 {
			p.tokens = p.tokens[2:]
			return &node{offset: sign.offset, value: Value{Kind: Int, Int: math.MinInt64}}
		}
	}
	return binary(opMultiply, factor, p.number(p.nested(p.signed)))
}

func (p *parser) primary() *node {
	if p.at("(") {
		inner := p.nested(p.or)
		p.expect(")", "expected an operator, or ) to close the parenthesis")
		return inner
	}
	t := p.next()
	n := &node{offset: t.offset}
	switch {
	case t.kind == tokenIdentifier && p.at("("):
		p.fail(t.offset, "a selector cannot call functions")
	case t.kind == tokenIdentifier:
		n.op, n.identifier = opIdentifier, t.text
	case t.kind == tokenString:
		n.value = Value{Kind: String, String: t.text}
	case t.kind == tokenFloat:
		n.value = Value{Kind: Float, Float: t.float}
	case t.kind == tokenInteger && t.integer > math.MaxInt64:
		p.fail(t.offset, errIntegerRange.Error())
	case t.kind == tokenInteger:
		n.value = Value{Kind: Int, Int: int64(t.integer)}
	case t.text == "TRUE" || t.text == "FALSE":
		n.value = truth(t.text == "TRUE")
	case t.text == "NULL":
		p.fail(t.offset, "NULL is not a value: write IS NULL or IS NOT NULL after a name")
	case keyword(t.text) != "":
		p.fail(t.offset, "expected a name or a value, not the keyword "+t.text)
	default:
		p.fail(t.offset, "expected a name or a value")
	}
	return n
}

// nested consumes the token that opens a level, and parses rule inside it.
func (p *parser) nested(rule func() *node) *node {
	if p.depth == maxDepth {
		p.failHere(fmt.Sprintf("parentheses, NOTs and signs nest more than %d deep: flatten the selector", maxDepth))
	}
	p.next()
	p.depth++
	n := rule()
	p.depth--
	return n
}

// condition fails if n can never be TRUE or FALSE.
func (p *parser) condition(n *node) *node {
	if kind := n.kind(); kind != Null && kind != Bool {
		p.fail(n.offset, "expected a condition: compare this value with something")
	}
	return n
}

// number fails if n can never be a number.
func (p *parser) number(n *node) *node {
	if kind := n.kind(); kind == String || kind == Bool {
		p.fail(n.offset, "expected a number: strings and booleans can only be compared, with = and <>")
	}
	return n
}

func (p *parser) identifier(n *node, operator string) {
	if n.op != opIdentifier {
		p.fail(n.offset, "expected the name of a property or header before "+operator)
	}
}

func (p *parser) quoted(problem string) token {
	if p.peek().kind != tokenString {
		p.failHere(problem)
	}
	return p.next()
}

func (p *parser) peek() token { return p.tokens[0] }

func (p *parser) next() token {
	t := p.peek()
	if t.kind != tokenEnd {
		p.tokens = p.tokens[1:]
	}
	return t
}

func (p *parser) at(symbols ...string) bool {
	return p.peek().kind == tokenSymbol && slices.Contains(symbols, p.peek().text)
}

func (p *parser) accept(symbol string) bool {
	found := p.at(symbol)
	if found {
		p.next()
	}
	return found
}

func (p *parser) expect(symbol, problem string) {
	if !p.accept(symbol) {
		p.failHere(problem)
	}
}

func (p *parser) failHere(problem string) { p.fail(p.peek().offset, problem) }

func (p *parser) fail(offset int, problem string) {
	if p.err == nil {
		p.err = syntaxError(p.text, offset, problem)
		p.tokens = p.tokens[len(p.tokens)-1:]
	}
}

func binary(op operator, left, right *node) *node {
	return &node{op: op, offset: left.offset, left: left, right: right}
}

func negate(n *node, negated bool) *node {
	if !negated {
		return n
	}
	return &node{op: opNot, offset: n.offset, left: n}
}
