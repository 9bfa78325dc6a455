package selector

type operator uint8

const (
	opLiteral operator = iota
	opIdentifier
	opAdd
	opSubtract
	opMultiply
	opDivide
	opOr
	opAnd
	opNot
	opIsNull
	opTest // IN and LIKE
	opEqual
	opNotEqual
	opLess
	opLessOrEqual
	opGreater
	opGreaterOrEqual
)

type node struct {
	op          operator
	offset      int // in the selector's text, for syntax errors
	left, right *node
	value       Value             // of opLiteral
	identifier  string            // of opIdentifier
	test        func(string) bool // of opTest
	among       map[string]bool   // of an opTest that is IN
}

// kind is what n yields whatever the source, or Null if that depends on the
// source. Float stands for either kind of number.
func (n *node) kind() Kind {
	switch n.op {
	case opLiteral:
		return n.value.Kind
	case opIdentifier:
		return Null
	case opAdd, opSubtract, opMultiply, opDivide:
		return Float
	default:
		return Bool
	}
}

// eval follows SQL's three-valued logic, with the zero Value for unknown.
func (n *node) eval(source Source) Value {
	switch n.op {
	case opLiteral:
		return n.value
	case opIdentifier:
		return source.Lookup(n.identifier)
	case opAdd, opSubtract, opMultiply, opDivide:
		return calculate(n.op, n.left.eval(source), n.right.eval(source))
	case opOr:
		return n.connect(source, true)
	case opAnd:
		return n.connect(source, false)
	case opNot:
		if v := n.left.eval(source); v.Kind == Bool {
			return truth(!v.Bool)
		}
		return Value{}
	case opIsNull:
		return truth(n.left.eval(source).Kind == Null)
	case opTest:
		if v := n.left.eval(source); v.Kind != Null {
			return truth(v.Kind == String && n.test(v.String))
		}
		return Value{}
	default:
		return compare(n.op, n.left.eval(source), n.right.eval(source))
	}
}

// connect evaluates OR, which one TRUE decides, or AND, which one FALSE decides.
func (n *node) connect(source Source, decisive bool) Value {
	left := n.left.eval(source)
	if left.is(decisive) {
		return left
	}
	right := n.right.eval(source)
	if right.is(decisive) || left.Kind == Bool && right.Kind == Bool {
		return right
	}
	return Value{}
}

// calculate is unknown for anything but numbers, and for an integer division by zero.
func calculate(op operator, a, b Value) Value {
	switch {
	case !a.isNumber() || !b.isNumber():
		return Value{}
	case a.Kind == Float || b.Kind == Float:
		return Value{Kind: Float, Float: arithmetic(op, a.asFloat(), b.asFloat())}
	case op == opDivide && b.Int == 0:
		return Value{}
	default:
		return Value{Kind: Int, Int: arithmetic(op, a.Int, b.Int)}
	}
}

func arithmetic[T int64 | float64](op operator, a, b T) T {
	switch op {
	case opAdd:
		return a + b
	case opSubtract:
		return a - b
	case opMultiply:
		return a * b
	default:
		return a / b
	}
}

// compare is unknown for NULL, and FALSE for values that op cannot compare.
func compare(op operator, a, b Value) Value {
	switch {
	case a.Kind == Null || b.Kind == Null:
		return Value{}
	case a.Kind == Int && b.Kind == Int:
		return truth(order(op, a.Int, b.Int))
	case a.isNumber() && b.isNumber():
		return truth(order(op, a.asFloat(), b.asFloat()))
	case a.Kind != b.Kind:
		return truth(false)
	default:
		return truth(op == opEqual && a == b || op == opNotEqual && a != b)
	}
}

func order[T int64 | float64](op operator, a, b T) bool {
	switch op {
	case opEqual:
		return a == b
	case opNotEqual:
		return a != b
	case opLess:
		return a < b
	case opLessOrEqual:
		return a <= b
	case opGreater:
		return a > b
	default:
		return a >= b
	}
}

func truth(b bool) Value { return Value{Kind: Bool, Bool: b} }

func (v Value) is(b bool) bool { return v.Kind == Bool && v.Bool == b }

func (v Value) isNumber() bool { return v.Kind == Int || v.Kind == Float }

func (v Value) asFloat() float64 {
	if v.Kind == Int {
		return float64(v.Int)
	}
	return v.Float
}
